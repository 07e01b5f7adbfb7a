import json
import sys
from pathlib import Path

import duckdb
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource

file, rules = Path(sys.argv[2]), json.loads(sys.argv[3])["rules"]
connection = duckdb.connect()
connection.execute(f"SET enable_progress_bar = false; CREATE VIEW orders AS FROM '{file}'")
connection.execute(f"CREATE VIEW customers AS FROM '{file.with_name('customers.parquet')}'")
checks = [{"failed_rows": {"name": n, "qualifier": n, "expression": f"NOT ({rule})"}} for n, rule in rules.items()]
columns = [{"name": "id", "checks": [{"duplicate": {"name": "unique_id"}}]}]
Path("contract.yml").write_text(json.dumps({"dataset": "local/main/orders", "columns": columns, "checks": checks}))
verified = verify_contract_locally(
    data_sources=[DuckDBDataSource.from_existing_cursor(connection, name="local")], contract_file_path="contract.yml"
)
found = {
    one.check.name: one.diagnostic_metric_values for one in verified.contract_verification_results[0].check_results
}
print(
    json.dumps({name: values.get("failed_rows_count", values.get("duplicate_count")) for name, values in found.items()})
)
