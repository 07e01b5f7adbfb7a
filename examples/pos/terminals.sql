-- Each terminal's share of each flag, the highest first. One that stands far above the rest is misconfigured.
WITH sales AS (
    SELECT store_id, terminal_id, anomaly_flags, count(*) OVER (PARTITION BY store_id, terminal_id) AS sales
    FROM read_parquet('out/edge/**/*.parquet', union_by_name = true, hive_partitioning = false)
)
SELECT store_id, terminal_id, flag, count(*) AS flagged, round(100 * count(*) / sales, 1) AS percent
FROM sales, unnest(anomaly_flags) AS flags (flag)
GROUP BY store_id, terminal_id, flag, sales
ORDER BY percent DESC
LIMIT 5
