import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
from sites import Site


@pytest.fixture(scope="session")
def connect_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="session")
def spark(tmp_path_factory, connect_port):
    """Two executors, each a process of its own, and a Spark Connect server, all on loopback."""
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{java_home}/bin/java" if java_home else "java"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Spark's tests need Java 17 or later, and there is none here.")
    import pyspark
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto"
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": connect_port,
        "spark.local.dir": folder / "local",
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.adaptive.enabled": "false",
        # Compiling takes longer than these tables do.
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.locality.wait": 0,
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
        # What trustsql must not depend on.
        "spark.sql.session.timeZone": "Pacific/Auckland",
        "spark.sql.ansi.enabled": "false",
    }
    # The executors' folders go under SPARK_HOME, which is not ours to write to.
    home = folder / "home"
    home.mkdir()
    for each in Path(pyspark.__file__).parent.iterdir():
        (home / each.name).symlink_to(each)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        session = builder.config(
            map={name: str(value) for name, value in settings.items()}
        ).getOrCreate()
    assert session.sparkContext._jsc.sc().getExecutorIds().size() == 2
    yield session
    session.stop()


@pytest.fixture
def site(spark, shop_file):
    """`shop_file`'s catalog, with 200 of its customers in Spark."""
    opened = Site(shop_file, spark)
    with opened.wh:
        if not spark.catalog.tableExists("people"):
            opened.put("people", opened.wh.session.engine.arrow("from customers limit 200"))
        yield opened
