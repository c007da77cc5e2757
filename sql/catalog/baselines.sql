{% macro earlier_thresholds(model, version) %}
select version, threshold
from {{ trust }}._versions
where model = {{ model }} and version < {{ version }} and threshold is not null
order by version desc
{% endmacro %}
