name: pos
description: Flags odd till transactions without dropping any.
source: data/transactions.ndjson
columns:
  employee_id: {type: text}
steps:
  - flag:
      EMPTY_BASKET: len(items) = 0
      HIGH_VALUE_NON_ELECTRONICS: abs(total_amount) > 500 and not any_of(items, i -> i.category = 'electronics')
      NEGATIVE_SALE: type = 'sale' and total_amount < 0
      POSITIVE_RETURN: type = 'return' and total_amount > 0
      BULK_QUANTITY: any_of(items, i -> i.qty > 10)
      MISSING_EMPLOYEE: employee_id is null or employee_id = ''
  - check:
      mostly_sound: flagged() < 0.05 * count(*)
  - publish: out/transactions.parquet
