"""Models that arrive as files, each written by the tool that users would use."""

import pickle

import joblib
import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pytest
import skops.io
import xgboost
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType as Matrix
from registered import encoding, fit, outputs_of, read_table, register, require_same, score
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from support import refused, snapshot, version_of

FLOAT32 = 1e-5
FEW = {"n_estimators": 8, "random_state": 0}


def as_inputs(table, rows):
    return rows.astype(dict.fromkeys(table.numbers, np.float32))


def onnx_outputs(path, feed):
    """The file's own answers."""
    session = onnxruntime.InferenceSession(path)

    def outputs(rows):
        found = session.run(None, feed(rows, session.get_inputs()))[-1]
        return (
            np.array([list(each.values()) for each in found]) if isinstance(found, list) else found
        )

    return outputs


def by_column(rows, inputs):
    dtypes = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(string)": object}
    return {
        each.name: rows[[name]].to_numpy(dtypes[each.type])
        for each, name in zip(inputs, rows, strict=True)
    }


def as_matrix(rows, inputs):
    return {inputs[0].name: rows.to_numpy(np.float32)}


def numbers_of(table):
    return table.changed(lambda rows: rows.drop(columns=table.texts))


ONE_HOT, ORDINAL = OneHotEncoder(handle_unknown="ignore"), OrdinalEncoder()
BY_COLUMN = {
    "logistic": ("telco", ONE_HOT, linear_model.LogisticRegression(), "linear"),
    "multinomial": ("penguins", ONE_HOT, linear_model.LogisticRegression(), "linear"),
    "ridge": ("housing", ONE_HOT, linear_model.Ridge(), "linear"),
    "forest": ("adult", ONE_HOT, ensemble.RandomForestClassifier(**FEW), "row vectors"),
    "forest of three": (
        "penguins",
        ORDINAL,
        ensemble.RandomForestClassifier(**FEW),
        "row vectors",
    ),
    "boosting": (
        "german",
        OneHotEncoder(drop="first"),
        ensemble.GradientBoostingClassifier(**FEW),
        "row vectors",
    ),
    "boosted regression": (
        "housing",
        ORDINAL,
        ensemble.GradientBoostingRegressor(**FEW),
        "row vectors",
    ),
    "platt": (
        "german",
        ONE_HOT,
        CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2),
        "linear",
    ),
    "isotonic": (
        "german",
        ONE_HOT,
        CalibratedClassifierCV(
            ensemble.RandomForestClassifier(**FEW, max_depth=4), method="isotonic", cv=2
        ),
        "row vectors",
    ),
    "network": ("adult", ONE_HOT, MLPClassifier(12, max_iter=20, random_state=0), "hidden layer"),
    "neighbours": ("penguins", ONE_HOT, KNeighborsClassifier(), "general"),
}


@pytest.mark.parametrize("name", BY_COLUMN)
def test_skl2onnx_with_an_input_for_each_column(wh, real_data, name):
    table_name, encoder, estimator, path = BY_COLUMN[name]
    table = read_table(real_data, table_name)
    table = table.changed(lambda rows: rows.dropna(subset=table.texts))
    model = fit(make_pipeline(encoding(table, texts=[encoder]), estimator), table)
    options = {"zipmap": False} if name in {"multinomial", "forest"} else None
    onnx.save(to_onnx(model, as_inputs(table, table.x), options=options), "model.onnx")
    result = register(wh, "model.onnx", table)
    assert path in result.path, result.path_reason
    require_same(wh, onnx_outputs("model.onnx", by_column), table, tolerance=FLOAT32)


BOOSTERS = {
    "lightgbm": ("telco", lightgbm.LGBMClassifier(**FEW, verbose=-1)),
    "lightgbm of three": ("penguins", lightgbm.LGBMClassifier(**FEW, verbose=-1)),
    "lightgbm regression": ("housing", lightgbm.LGBMRegressor(**FEW, verbose=-1)),
    "lightgbm categories": (
        "hour",
        lightgbm.LGBMRegressor(**FEW, verbose=-1, min_data_per_group=5),
    ),
    "xgboost": ("telco", xgboost.XGBClassifier(**FEW)),
    "xgboost of three": ("penguins", xgboost.XGBClassifier(**FEW)),
    "xgboost regression": ("housing", xgboost.XGBRegressor(**FEW)),
}


def numbered(table):
    return np.unique(table.y, return_inverse=True)[1] if table.y.nunique() < 5 else table.y


@pytest.mark.parametrize("name", BOOSTERS)
def test_onnxmltools_with_one_matrix(wh, real_data, name):
    table_name, model = BOOSTERS[name]
    table = numbers_of(read_table(real_data, table_name))
    options = {"categorical_feature": [1]} if "categories" in name else {}
    model.fit(table.x.to_numpy(np.float32), numbered(table), **options)
    convert = onnxmltools.convert_xgboost if "xgboost" in name else onnxmltools.convert_lightgbm
    onnx.save(
        convert(model, initial_types=[("x", Matrix([None, len(table.numbers)]))]), "model.onnx"
    )
    with refused("invalid_argument", "`features`"):
        register(wh, "model.onnx", table)
    result = register(wh, "model.onnx", table, features=table.numbers)
    assert result.path == "row vectors", result.path_reason
    require_same(wh, onnx_outputs("model.onnx", as_matrix), table, tolerance=FLOAT32)


def test_an_onnx_classifier_without_probabilities_gives_its_labels(wh, real_data):
    table = numbers_of(read_table(real_data, "adult"))
    model = fit(svm.LinearSVC(class_weight="balanced"), table)
    declared = [("x", FloatTensorType([None, len(table.numbers)]))]
    register(wh, convert_sklearn(model, initial_types=declared), table, features=table.numbers)
    scored = score(wh, table.batch)
    assert scored.prediction.tolist() == model.predict(table.batch[table.numbers]).tolist()
    assert scored.probability.isna().all()


def test_onnx_limits_are_those_of_its_inputs_and_its_arithmetic(wh, real_data):
    table = read_table(real_data, "german")
    steps = encoding(table, [StandardScaler()], [OneHotEncoder()])
    model = fit(make_pipeline(steps, MLPClassifier(4, max_iter=5, random_state=0)), table)
    register(wh, to_onnx(model, table.x[:1]), table)
    for change, message in [
        ({"age": 30.5}, "'age' has '30.5', and the model can score only whole numbers"),
        ({"age": None}, r"'age' has missing values.*rows: 100"),
        ({"purpose": "a yacht"}, "'purpose' has 'a yacht'"),
    ]:
        with refused("invalid_value", message):
            score(wh, table.batch.assign(**change))


def small_graph(nodes, width, **constants):
    declare = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "small",
        [declare("x", TensorProto.FLOAT, [1, 2])],
        [declare("y", TensorProto.FLOAT, [1, width])],
        [numpy_helper.from_array(np.float32(each), name) for name, each in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def one_probability():
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], ["margin"], transB=1),
        helper.make_node("Sigmoid", ["margin"], ["y"]),
    ]
    return small_graph(nodes, 1, w=[[-0.05, 0.03]], b=[-1.5])


def test_one_probability_from_a_graph_that_takes_one_row_at_a_time(wh, real_data):
    table = read_table(real_data, "telco")
    result = register(wh, one_probability(), table, features=["tenure", "MonthlyCharges"])
    assert (result.task, result.path) == ("binary", "linear")
    margin = -0.05 * table.batch.tenure + 0.03 * table.batch.MonthlyCharges - 1.5
    scored = score(wh, table.batch)
    np.testing.assert_allclose(scored.positive_probability, 1 / (1 + np.exp(-margin)), atol=1e-6)


def test_scores_that_are_not_probabilities_are_refused(wh, real_data):
    logits = small_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], 2, w=np.eye(2))
    with refused("unsupported_model", "probabilities"):
        register(wh, logits, read_table(real_data, "telco"), features=["tenure", "MonthlyCharges"])


def test_a_graph_that_mixes_rows_fails_the_gate(wh, real_data):
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], axes=[0]),
        helper.make_node("Sub", ["x", "mean"], ["centred"]),
        helper.make_node("MatMul", ["centred", "w"], ["y"]),
    ]
    with refused("parity_failed"):
        register(
            wh,
            small_graph(nodes, 1, w=[[9], [9]]),
            read_table(real_data, "hour"),
            features=["hr", "temp"],
        )


def test_a_file_that_points_to_outside_data_is_refused(wh, real_data):
    onnx.save(one_probability(), "model.onnx", save_as_external_data=True, size_threshold=0)
    with refused("unsupported_model", "external data"):
        register(
            wh, "model.onnx", read_table(real_data, "telco"), features=["tenure", "MonthlyCharges"]
        )


def test_an_exported_version_registers_again(shop):
    shop.export("churn", path="churn.onnx")
    result = shop.register("copy", "churn.onnx", "history", "churned")
    assert result.path == version_of(shop, "churn").predictor.path
    ours, theirs = (
        shop.sql(
            f"select probability, prediction from trust.predict('{name}', 'customers') order by id"
        ).fetchall()
        for name in ("copy", "churn")
    )
    assert ours == theirs


@pytest.mark.parametrize("file", ["model.txt", "model.json", "model.ubj"])
@pytest.mark.parametrize("table_name", ["adult", "penguins", "housing"])
def test_a_booster_in_its_own_format_stops_where_it_stopped(wh, real_data, file, table_name):
    table = read_table(real_data, table_name).with_categories()
    task, y = "Regressor" if table_name == "housing" else "Classifier", numbered(table)
    options = {"n_estimators": 30, "learning_rate": 0.9, "early_stopping_rounds": 3, "n_jobs": 1}
    rows = {"X": table.x[60:], "y": y[60:], "eval_set": [(table.x[:60], y[:60])]}
    if file == "model.txt":
        model = getattr(lightgbm, f"LGBM{task}")(**options, verbose=-1).fit(**rows)
        model.booster_.save_model(file)
    else:
        model = getattr(xgboost, f"XGB{task}")(**options, enable_categorical=True)
        model.fit(**rows, verbose=False).save_model(file)
    register(wh, file, table)
    require_same(wh, outputs_of(model), table, tolerance=FLOAT32)


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(
            ensemble.HistGradientBoostingClassifier(max_iter=3), method="isotonic", cv=2
        ),
        GridSearchCV(
            ensemble.GradientBoostingClassifier(**FEW), {"max_depth": [2]}, cv=2, scoring="f1"
        ),
        ensemble.VotingClassifier(
            [
                ("net", MLPClassifier(3, max_iter=3)),
                ("light", lightgbm.LGBMClassifier(**FEW, verbose=-1)),
                ("extreme", xgboost.XGBClassifier(**FEW)),
            ],
            voting="soft",
        ),
    ],
)
def test_skops_needs_no_permission_for_supported_models(wh, real_data, estimator):
    table = read_table(real_data, "german")
    model = fit(make_pipeline(encoding(table, sparse_threshold=0), estimator), table)
    skops.io.dump(model, "model.skops")
    register(wh, "model.skops", table)
    require_same(wh, outputs_of(model), table, tolerance=FLOAT32)


class LeavesAMark:
    def __reduce__(self):
        return open, ("mark", "w")


def test_nothing_in_a_file_runs_unless_allowed(wh, real_data, tmp_path):
    table = read_table(real_data, "german")
    (tmp_path / "pickle.onnx").write_bytes(pickle.dumps(LeavesAMark()))
    skops.io.dump(make_pipeline(FunctionTransformer(np.save)), "model.skops")
    for file in ("pickle.onnx", "model.skops"):
        with refused("unsupported_model", "allow_pickle"):
            register(wh, file, table)
    assert not (tmp_path / "mark").exists()

    model = fit(make_pipeline(encoding(table), linear_model.LogisticRegression()), table)
    joblib.dump(model, "model.joblib", compress=3)
    register(wh, "model.joblib", table, allow_pickle=True)
    require_same(wh, outputs_of(model), table)


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b"tree\nversion=v4\n", b'{"learner": 3}', b"PK\x03\x04", None]
)
def test_a_damaged_or_absent_file_is_refused(wh, real_data, tmp_path, content):
    if content is not None:
        (tmp_path / "model").write_bytes(content)
    before = snapshot(wh)
    with refused("file_error" if content is None else "malformed_file"):
        register(wh, "model", read_table(real_data, "german"))
    assert snapshot(wh) == before
