name: month-end
description: Consolidates a month of the general ledger, and ties it to the source system at every stage.
vars:
  month: 2026-02
source: data/${month}/gl.csv
tables:
  summary: data/${month}/control_report.csv
  journals: data/${month}/journal_totals.csv
  prior: data/${month}/prior_month.csv
  entities: data/entities.csv
  accounts: data/accounts.csv
  rates: data/rates.csv
columns:
  journal_id: {type: text, required: true}
  account: {type: text, required: true}
  currency: {format: currency}
  debit: {type: decimal, min: 0}
  credit: {type: decimal, min: 0}
  intercompany: {type: boolean}
totals:
  lines:
    of: count(*)
    control: select line_count from summary
    why: Every line of the export must arrive
    approved_by: Controller
  debits:
    of: sum(debit)
    by: [journal_id]
    control: select journal_id, debits from journals
    why: Each journal must tie to the source system's own report
    approved_by: Controller
steps:
  - name: tidy entity codes
    derive:
      entity_code: upper(trim(entity_code))
  - name: entity normalization
    lookup: {table: entities, match: {entity_code: alias}, take: [entity]}
  - name: chart of accounts
    lookup: {table: accounts, match: account, take: [account_name]}
  - name: exchange rates
    lookup: {table: rates, match: currency, take: [usd_rate]}
  - name: currency conversion
    derive:
      debit_usd: round(debit * usd_rate, 2)
      credit_usd: round(credit * usd_rate, 2)
  - name: inter-company elimination
    filter: not intercompany
    changes_totals:
      lines: Inter-company lines are removed
      debits: Inter-company lines cancel out on consolidation
  - name: month-end gate
    check:
      expected_reduction:
        expect: (select sum(debit) from source) - sum(debit) = (select intercompany_debits from summary)
        why: Elimination must remove what the source system calls inter-company, and nothing else
        approved_by: Controller
      known_entities:
        expect: entity is not null
        why: A line with no entity would be left out of the consolidation
        approved_by: Controller
      known_accounts:
        expect: account_name is not null
        why: Every line must post to the chart of accounts
        approved_by: Controller
      books_balance:
        expect: sum(debit) = sum(credit)
        why: Double entry
        approved_by: Controller
      journals_balance:
        expect: sum(debit) = sum(credit)
        by: [journal_id]
        why: Two wrong journals can cancel out in the grand total
        approved_by: Controller
  - name: consolidated lines
    publish: out/${month}/gl.parquet
  - name: activity by account
    group:
      by: [account, account_name]
      values:
        activity: sum(debit_usd + credit_usd)
    changes_totals:
      lines: Lines are summed into accounts
      debits: Accounts show activity in dollars
  - name: last month
    lookup: {table: prior, match: account, take: {prior_activity: activity}}
  - flag:
      SWING:
        when: abs(activity - prior_activity) > 0.5 * prior_activity
        description: Moved by more than half since last month. Worth a look, but no reason to stop.
  - name: trial balance
    publish: out/${month}/accounts.csv
  - name: for review
    publish: {to: "out/${month}/swings.csv", where: is_anomaly}
tests:
  - name: January gives its known trial balance
    source: tests/gl.csv
    tables: &january
      summary: [{line_count: 6, intercompany_debits: 500}]
      journals: [{journal_id: J1, debits: 100}, {journal_id: J2, debits: 40.10}, {journal_id: J3, debits: 500}]
      prior: [{account: '1200', activity: 150}, {account: '4000', activity: 100}]
      entities: [{alias: UK, entity: Acme UK}, {alias: US, entity: Acme Inc}]
      accounts: [{account: '1200', account_name: Receivables}, {account: '4000', account_name: Sales}]
      rates: [{currency: GBP, usd_rate: 1.25}, {currency: USD, usd_rate: 1}]
    expect:
      status: published
      flags: [[], [SWING]]
      output: tests/accounts.csv
  - name: an export that lost a journal pauses at the source
    source: tests/gl.csv
    tables:
      <<: *january
      summary: [{line_count: 8, intercompany_debits: 500}]
      journals: [{journal_id: J1, debits: 100}, {journal_id: J4, debits: 7}]
    expect:
      status: paused
      checks: {lines at source: failed, debits at source: failed, books_balance: not_run}
  - name: a one-sided line of an unknown entity and account closes the gate
    rows:
      - &line {journal_id: J1, entity_code: FR, account: '9999', currency: USD, debit: 5, credit: 0, intercompany: false}
    tables:
      <<: *january
      summary: [{line_count: 1, intercompany_debits: 3}]
      journals: [{journal_id: J1, debits: 5}]
    expect:
      status: paused
      checks:
        expected_reduction: failed
        known_entities: failed
        known_accounts: failed
        books_balance: failed
        journals_balance: failed
  - name: lines that break the contract are flagged
    rows:
      - {<<: *line, journal_id: null, account: null}
      - {<<: *line, currency: US$, debit: -1, credit: -1}
      - {<<: *line, debit: tbd, credit: tbd, intercompany: maybe}
    tables: *january
    expect:
      flags:
        - [JOURNAL_ID_REQUIRED, ACCOUNT_REQUIRED]
        - [CURRENCY_FORMAT, DEBIT_RANGE, CREDIT_RANGE]
        - [DEBIT_TYPE, CREDIT_TYPE, INTERCOMPANY_TYPE]
