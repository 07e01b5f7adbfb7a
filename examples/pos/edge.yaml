name: pos-edge
description: Runs on a shop's device, and turns what its tills post into Parquet.
source: http://127.0.0.1:8080
batch: {rows: 5000, seconds: 10}
columns:
  employee_id: {type: text}
  store_id: {type: integer}
  terminal_id: {type: integer}
steps:
  - flag:
      EMPTY_BASKET: len(items) = 0
      HIGH_VALUE_NON_ELECTRONICS: abs(total_amount) > 500 and not any_of(items, i -> i.category = 'electronics')
      NEGATIVE_SALE: type = 'sale' and total_amount < 0
      POSITIVE_RETURN: type = 'return' and total_amount > 0
      BULK_QUANTITY: any_of(items, i -> i.qty > 10)
      MISSING_EMPLOYEE: employee_id is null or employee_id = ''
  - derive:
      date: sold_at::date
  - publish: {to: out/edge/, partition_by: [store_id, date]}
