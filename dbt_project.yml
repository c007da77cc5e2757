name: trustsql
version: "0.1.0"
config-version: 2
require-dbt-version: [">=1.10.0", "<2.0.0"]

macro-paths: [macros]
# The package has macros only. Left at their defaults, these would adopt the repository's other files.
model-paths: [.dbt/models]
test-paths: [.dbt/tests]
seed-paths: [.dbt/seeds]
snapshot-paths: [.dbt/snapshots]
analysis-paths: [.dbt/analyses]
docs-paths: [.dbt/docs]
