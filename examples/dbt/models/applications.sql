select * exclude (defaulted) from {{ ref('people') }} where month > 0
