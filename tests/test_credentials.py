"""What may be a credential is hidden by where it stands. All of these credentials are made up."""

import lzma
import traceback
from pathlib import Path

import duckdb
import pytest
from support import ROOT, refused, value_of

import trustsql
from trustsql import TrustError
from trustsql.credentials import HIDDEN, without_credentials

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

ARGUMENTS = [
    "'s3cret'",
    "'host=db.invalid password = s3cret'",
    "'https://files.invalid/a.csv?key=s3cret'",
    "'https://files.invalid/s3cret/a.csv'",
    "'Driver={x};Pwd={s3cret};File=a.csv'",
    "map {'X-Key': 's3cret'}",
    "{'auth': ['ana', 's3cret']}",
    "secret := 's3cret'",
    "'it''s s3cret'",
    "$$s3cret$$",
    "E'\\'s3cret'",
    "'é' || upper('s3cret')",
    "(select 's3cret')",
    '"password=s3cret"',
]
PLACES = [
    "from remote({})",
    "SELECT * FROM main.Remote /* why */ ({}) r",
    'from customers c, "remote"({})',
    "from customers a join customers b on a.id = b.id, remote({})",
    "from customers join lateral remote({}) using (id)",
    "from (remote({}) cross join customers)",
    "with kept as (from remote({})) select * from kept",
    "from customers where id in (select id from remote({}))",
    "select trim(both from (select max(plan) from remote({})))",
    "from customers union all by name from remote({})",
    "from (pivot remote({}) on plan)",
    "from read_csv('a.csv', nullstr = {})",
    "create temporary table copied as from remote({})",
    "call remote({})",
    "from remote({}",
]


@pytest.mark.parametrize("place", PLACES)
def test_no_text_argument_of_a_table_function_is_kept(place):
    for argument in ARGUMENTS:
        query = place.format(argument)
        hidden = without_credentials(query)
        assert "s3cret" not in hidden
        assert HIDDEN in hidden
        assert without_credentials(hidden) == hidden
        quoted = query.replace("'", "''")
        if query.startswith("from"):
            assert "s3cret" not in without_credentials(f"from trust.predict('churn', '{quoted}')")


@pytest.mark.parametrize(
    "text",
    [
        "https://files.invalid/a.csv?key=s3cret",
        "from 'https://files.invalid/s3cret/a.csv'",
        'from "s3://bucket/a.csv?s3_secret_access_key=s3cret"',
        "select * from parquet.`s3a://ana:s3cret@bucket/a`",
        "with given as (select 'https://a.invalid?k=s3cret' as url) from given, remote(url)",
        "from customers -- from remote('s3cret')",
        "attach 'host=db.invalid password = s3cret' as shop (type postgres)",
        "attach 'shop.duckdb' as shop (encryption_key 's3cret')",
        "select 1; create or replace persistent secret (type s3, key_id 's3cret')",
        "copy (select 1) to 'az://box/a.csv?sig=s3cret'",
        "set s3_secret_access_key = 's3cret'",
        """set variable "anything" = 's3cret'""",
    ],
)
def test_an_address_or_a_setting_is_hidden(text):
    assert "s3cret" not in without_credentials(text)


@pytest.mark.parametrize(
    "text",
    [
        "from logins where token = 'abc' and has_password=true and note like '%secret=%'",
        "from visits where page = 'https://shop.invalid:8080/a?token=abc&mail=a@b'",
        "from visits where page in ('https://shop.invalid/a') and user=1 and has_token=1",
        "select extract(year from strptime(day, '%d %B')), 'a', lower('B') from visits, plans",
        "from visits where plan is distinct from lower('PRO') order by id, nullif(plan, 'x y')",
        "from (values (1, 'password=yes'), (2, 'no')) t(id, answer)",
        "from (from visits) v join plans p on (v.plan = lower('P!')) and p.id in ('a!', 'b!')",
        "from visits pivot (count(*) for plan in ('pro!', 'basic!'))",
        "from read_parquet(['data/*.parquet', '/srv/März 2024.parquet']), 'b.csv'",
        "from read_csv('a.csv', delim = ';', dateformat := '%d.%m.%Y', types = {'id': 'VARCHAR'})",
        "from range(date '2024-01-01', date '2024-02-01', interval '1 day')",
        "from trust.predict('churn', 'from customers where plan = ''pro''', toward := 'yes')",
        "update logins set token = 'abc'",
        "/srv/copy (2)/it's from x('y').csv#sheet=May",
        '"sales.2024"',
    ],
)
def test_ordinary_sql_is_left_alone(text):
    assert without_credentials(text) == text


def test_a_path_that_exists_is_kept_whatever_its_name():
    query = "from read_parquet('parts/year=2024/*')"
    assert HIDDEN in without_credentials(query)
    Path("parts/year=2024").mkdir(parents=True)
    Path("parts/year=2024/first").touch()
    assert without_credentials(query) == query


def test_a_column_named_like_a_credential_works_wherever_a_source_is_stored(shop):
    shop.sql("alter table customers add has_token int default 1")
    shop.sql("alter table outcomes add has_token int default 1")
    condition = "where has_token=1 and 'user=ana' <> ''"
    source = f"select * from customers {condition}"
    shop.score("churn", source, "scored")
    shop.set_outcomes("churn", "select * from outcomes where has_token=1", "id", "churned")
    shop.schedule("churn", every="1 day", source=source, output="later")
    shop.sweep()
    recorded = shop.sql("select source from trust.runs").fetchall()
    assert [text.endswith(condition) for (text,) in recorded] == [True, True]
    assert value_of(shop, "select count(*) from later") == 600
    assert shop.evaluate("churn", run=1).matched_rows == 600


def test_a_table_functions_argument_reaches_no_file_trace_or_error(shop_file, cli):
    traced, source = [], "from remote('password = s3cret', map {'X-Key': 's3cret'})"
    with trustsql.connect(shop_file, show_sql=traced.append) as shop:
        shop.sql("create macro remote(a, b) as table from customers")
        shop.sql("create macro failing(a) as table select error('No login for ' || a) as id")
        shop.score("churn", source, "scored")
        shop.sql(f"call trust.drift('churn', source := $${source}$$)")
        shop.set_reasons("churn", background=source)
        for fails in (
            lambda: shop.drift("churn", "from failing('s3cret')"),
            lambda: shop.sql("select 1; call trust.drift('churn', 'from failing(''s3cret'')')"),
            lambda: shop.sql("from failing('s3cret')"),
            lambda: shop.drift("churn", "https://ana:s3cret@files.invalid/a.csv"),
            lambda: shop.drift("churn", "https://files.invalid/a.csv?key=s3cret"),
        ):
            with pytest.raises(TrustError) as raised:
                fails()
            traced += traceback.format_exception(raised.value, limit=0)
        with refused("credential", "view"):
            shop.schedule("churn", every="1 day", source=source, output="scored")
    done = cli("drift", "churn", "--source", source, "--db", str(shop_file), "--show-sql")
    assert HIDDEN in done.err
    assert [each for each in [*traced, done.out, done.err] if "s3cret" in each] == []
    assert b"s3cret" not in shop_file.read_bytes()


def test_an_upgrade_hides_what_format_1_recorded(tmp_path):
    file = tmp_path / "shop.duckdb"
    file.write_bytes(lzma.decompress((ROOT / "tests/catalog/format_1/shop.duckdb.xz").read_bytes()))
    source = "from remote('password = s3cret')"
    with duckdb.connect(file) as old:
        old.sql("delete from trust._schedules")
        for table in ("_runs", "_versions", "_backgrounds", "_ablations"):
            old.execute(f"update trust.{table} set source = ?", [source])
        patch = "json_merge_patch({0}, json_object('{1}', ?))"
        for table, column, key in [
            ("_versions", "recipe", "holdout"),
            ("_evaluations", "definition", "source"),
            ("_outcome_sources", "definition", "source"),
        ]:
            old.execute(
                f"update trust.{table} set {column} = {patch.format(column, key)}", [source]
            )
    with trustsql.connect(file) as shop:
        assert value_of(shop, "select min(source) from trust.runs") == f"from remote('{HIDDEN}')"
        assert all("`set_outcomes`" in each for each in shop.compact().warnings or [""])
        shop.sql("delete from trust._outcome_sources")
        assert not shop.compact().warnings
    assert b"s3cret" not in file.read_bytes()
