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
tests:
  - name: each kind of odd sale is flagged, and all are delivered
    rows:
      - &sale
        store_id: 7
        terminal_id: 2
        sold_at: 2026-03-09T08:15:00Z
        type: sale
        total_amount: 6.98
        employee_id: E1
        items: [{category: grocery, qty: 2}]
      - {<<: *sale, items: []}
      - {<<: *sale, total_amount: -500.01}
      - {<<: *sale, type: return, items: [{category: grocery, qty: 11}]}
      - {<<: *sale, employee_id: null, store_id: north, terminal_id: 1.5}
    expect:
      status: published
      flags:
        - []
        - [EMPTY_BASKET]
        - [HIGH_VALUE_NON_ELECTRONICS, NEGATIVE_SALE]
        - [POSITIVE_RETURN, BULK_QUANTITY]
        - [STORE_ID_TYPE, TERMINAL_ID_TYPE, MISSING_EMPLOYEE]
