"""Time `fit` beside Spark MLlib in local mode: 1M x 18, depth 20, and the same trees and features per node.

Spark's rows are cached and its JVM is warm before the clock starts. It keeps its default of 32 bins, which is less
work than ours, and gets more than its default memory for histograms, which saves it passes. It needs Java.
"""

import math
import os
import tempfile
from functools import partial

import peers
import tables
from measuring import command_line, header, race, row, scaled, shape, times
from pyspark.ml.classification import RandomForestClassifier
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

DEPTH = 20


def session(threads, folder):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.driver.maxResultSize": "0",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
    }
    return SparkSession.builder.master(f"local[{threads}]").config(map=settings).getOrCreate()


def cached(spark, X, y, path, threads):
    frame = tables.as_frame(X)
    frame.assign(label=y.astype(float)).to_parquet(path)
    rows = VectorAssembler(inputCols=list(frame), outputCol="features").transform(spark.read.parquet(path))
    rows = rows.select("features", "label").repartition(threads).cache()
    rows.count()
    return rows


def compare(spark, folder, options):
    X, y = tables.noisy(scaled(1_000_000, options.scale))
    test = tables.noisy(scaled(100_000, options.scale), seed=1)
    train_rows = cached(spark, X, y, f"{folder}/train.parquet", options.threads)
    test_rows = cached(spark, *test, f"{folder}/test.parquet", options.threads)
    ours = peers.forest(peers.US, options.trees, options.threads, max_depth=DEPTH)
    tried = str(math.isqrt(X.shape[1]))  # Spark's "sqrt" rounds up
    theirs = RandomForestClassifier(
        numTrees=options.trees, maxDepth=DEPTH, featureSubsetStrategy=tried, maxMemoryInMB=1024, seed=0
    )
    theirs.fit(test_rows, {theirs.maxDepth: 8})
    models = []
    seconds, peer_seconds = race(
        [partial(ours.fit, X, y)], [lambda: models.append(theirs.fit(train_rows))], options.rounds, patience=10
    )
    accuracy = MulticlassClassificationEvaluator(metricName="accuracy").evaluate(models[-1].transform(test_rows))
    header("shape", "trees", "depth", "fit, s", "Spark's", "speed-up", "goal", "accuracy", "Spark's")
    row(
        *(shape(X), options.trees, DEPTH, seconds, peer_seconds, times(peer_seconds / seconds), "100x"),
        *(f"{ours.score(*test):.4f}", f"{accuracy:.4f}"),
    )


if __name__ == "__main__":
    parser = command_line(__doc__, [], "--threads", "--rounds", "--scale", data=False)
    parser.add_argument("--trees", type=int, default=4)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder, session(options.threads, folder) as spark:
        compare(spark, folder, options)
