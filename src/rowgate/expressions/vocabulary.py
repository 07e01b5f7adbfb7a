"""What we need to know about DuckDB's functions, by name. A test holds these lists to the engine's catalog."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


OUR_AGGREGATES = _names("null_percent duplicates flagged")
HISTORY = _names("previous usual")
OURS = OUR_AGGREGATES | HISTORY | _names("any_of all_of repeated source_file source_row")

AGGREGATES = _names("""
    any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last
    arg_min arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and
    bool_or combine_aggr corr count count_if count_star countif covar_pop covar_samp decimal_average entropy favg first
    fsum geomean geometric_mean group_concat histogram histogram_exact json_group_array json_group_object kahan_sum
    kurtosis kurtosis_pop last list listagg lttb mad max max_by mean median min min_by mode percentile_cont
    percentile_disc product quantile quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2
    regr_slope regr_sxx regr_sxy regr_syy reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg sum
    sum_no_overflow sumkahan var_pop var_samp variance variant_group_object wavg weighted_avg
""")

RANDOM = _names("gen_random_uuid random reservoir_quantile setseed uuid uuidv4 uuidv7")
OUTSIDE = _names("""
    current_connection_id current_query current_query_id current_setting current_transaction_id currval error getenv
    getvariable json_deserialize_sql json_serialize_plan json_serialize_sql nextval pg_sleep setval sleep_ms stats
    txid_current vector_type write_log
""")
TABLE_FUNCTIONS = _names("generate_series json_each range unnest")

CLOCK = {
    **dict.fromkeys(_names("now current_timestamp get_current_timestamp transaction_timestamp"), "TIMESTAMPTZ"),
    **dict.fromkeys(_names("localtimestamp current_localtimestamp"), "TIMESTAMP"),
    **dict.fromkeys(_names("today current_date"), "DATE"),
    **dict.fromkeys(_names("current_time get_current_time localtime current_localtime"), "TIME"),
}

# Each of these takes, as its first argument, what its name says.
OF_TEXT = _names("""
    ascii char_length character_length damerau_levenshtein editdist3 ends_with hamming instr jaccard jaro_similarity
    jaro_winkler_similarity lcase left levenshtein lower lpad ltrim md5 nfc_normalize prefix regexp_extract
    regexp_extract_all regexp_full_match regexp_like regexp_matches regexp_replace regexp_split_to_array replace reverse
    right rpad rtrim sha1 sha256 split split_part starts_with str_position str_split string_split string_split_regex
    strip_accents strlen strpos strptime substr substring suffix translate trim try_strptime ucase upper
    like i_like glob similar_to
""")
OF_NUMBERS = _names("""
    abs avg cbrt ceil ceiling corr covar_pop covar_samp even exp floor fsum geomean isfinite isinf isnan kurtosis ln log
    log10 log2 mad mean pow power product round round_even sign skewness sqrt stddev stddev_pop stddev_samp sum trunc
    var_pop var_samp variance wavg weighted_avg
""")
OF_TIMES = _names("""
    age century date_add date_diff date_part date_sub date_trunc datediff datepart datesub datetrunc day dayname
    dayofmonth dayofweek dayofyear days_in_month decade epoch extract hour isodow isoyear last_day minute month
    monthname quarter second strftime time_bucket week weekday weekofyear year
    yearweek
""")
OF_SIZED = _names("contains len length")
OF_CONDITIONS = _names("bool_and bool_or count_if countif")
LIST_SUMS = _names("list_sum list_avg list_product")
LIST_MAPS = _names("apply array_apply array_transform list_apply list_transform")
LIST_FILTERS = _names("array_filter filter list_filter")

CHOOSING = _names("""
    any_value coalesce first first_value greatest ifnull lag last last_value lead least max median min mode nullif
    previous quantile quantile_cont quantile_disc
""")
"""These give back one of their arguments, so whatever is done to the result is done to those."""
