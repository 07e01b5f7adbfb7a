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
tests:
  - name: ordinary sales and returns are published clean
    rows:
      - &sale {type: sale, total_amount: 6.98, employee_id: E1, items: [{category: grocery, qty: 2}]}
      - {<<: *sale, type: return, total_amount: -6.98}
      - {<<: *sale, total_amount: 500}
      - {<<: *sale, total_amount: 900, items: [{category: electronics, qty: 10}]}
    expect:
      status: published
      flags: [[], [], [], []]
  - name: each kind of odd sale is flagged, and so many of them close the gate
    rows:
      - {<<: *sale, items: []}
      - {<<: *sale, total_amount: 500.01}
      - {<<: *sale, total_amount: -1}
      - {<<: *sale, type: return}
      - {<<: *sale, items: [{category: grocery, qty: 11}]}
      - {<<: *sale, employee_id: ''}
    expect:
      status: paused
      checks: {mostly_sound: failed}
      flags:
        - [EMPTY_BASKET]
        - [HIGH_VALUE_NON_ELECTRONICS]
        - [NEGATIVE_SALE]
        - [POSITIVE_RETURN]
        - [BULK_QUANTITY]
        - [MISSING_EMPLOYEE]
  - name: an amount that is missing or unreadable does not pass as sound
    rows:
      - *sale
      - {<<: *sale, total_amount: null}
      - {<<: *sale, total_amount: tbd}
    expect:
      flags: [[], [UNDECIDED], [TOTAL_AMOUNT_TYPE]]
