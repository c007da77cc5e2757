select * exclude (month) from {{ ref('people') }} where month = 0
