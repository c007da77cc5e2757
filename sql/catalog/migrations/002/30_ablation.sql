alter table {{ trust }}._ablations add column label varchar;

-- For each metric, its value with each group of the holdout left out. Only the built-in evaluator
-- has them. Its format 1 evaluations lack them, and have other ids, so they are never reused.
alter table {{ trust }}._ablation_evaluations add column jackknife json;
