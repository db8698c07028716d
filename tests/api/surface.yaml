# What users may rely on. A released line stays for good. To record additions:
#     PYTHONPATH=tests python -m support.surface
# A class lists what it adds to its `(bases)`, and under `()` its methods that take nothing.
# One with no `__init__` takes no arguments, or only headrace makes it.
# A name that has no definition stands in for one of PyFlink's, and raises.
commands:
  headrace:
    arguments: ()
    flags: [--version]
  headrace cancel:
    arguments: (job)
    flags: [--ray=]
  headrace check:
    arguments: (script, *arguments)
    flags: [--allow-non-restored-state, --conf=, --drop-state=, --from=, --json, --keep-state=, -D=]
  headrace dashboard:
    arguments: (job=None)
    flags: [--conf=, -D=]
  headrace explain:
    arguments: (script, *arguments)
    flags: [--conf=, --json, -D=]
  headrace list:
    arguments: ()
    flags: [--json, --ray=]
  headrace rescale:
    arguments: (job, parallelism)
    flags: [--json, --ray=]
  headrace run:
    arguments: (script, *arguments)
    flags: [--allow-non-restored-state, --catch-up, --conf=, --detached, --drop-state=, --fresh, --from=,
      --keep-state=, --pdb, --ray=, --reset-watermarks, --standby, --traceback, --web, -D=]
  headrace savepoint:
    arguments: (job, directory=None)
    flags: [--json, --ray=]
  headrace sql:
    arguments: (file=None)
    flags: [--batch, --explain, --fresh, --init=, -D=, -i=]
  headrace state:
    arguments: ()
    flags: []
  headrace state export:
    arguments: (source, file)
    flags: [--json, --operator=, --state=, -D=]
  headrace state key:
    arguments: (source, operator, key)
    flags: [--json, --literal, -D=]
  headrace state list:
    arguments: (source)
    flags: [--json, -D=]
  headrace state show:
    arguments: (source, operator=None)
    flags: [--json, -D=]
  headrace state verify:
    arguments: (source)
    flags: [--json, -D=]
  headrace stop:
    arguments: (job, directory=None)
    flags: [--drain, --json, --ray=]
  headrace why:
    arguments: (job)
    flags: [--json, --ray=]
configuration:
  (others): [pipeline.global-job-parameters, s3.*, s3a.*, fs.s3a.*, presto.s3.*, flink.hadoop.*, env.hadoop.conf.dir,
    fs.hdfs.hadoopconf, execution.checkpointing.lease-duration, s3.access-key, s3.secret-key, s3.session-token,
    s3.endpoint, s3.endpoint.region, s3.region, s3.path.style.access, s3.connection.ssl.enabled, s3.ssl.enabled,
    s3.connection.establish.timeout, s3.connect-timeout, s3.connection.timeout, s3.socket-timeout, s3.attempts.maximum,
    s3.max-error-retries, s3.aws.credentials.provider, s3.credentials-provider, s3.encryption.algorithm,
    s3.server-side-encryption-algorithm, s3.encryption.key, s3.server-side-encryption.key, s3.acl.default]
  akka.framesize: as pekko.framesize
  execution.attached: 'True'
  execution.catch-up: 'False'
  execution.checkpointing.aligned-checkpoint-timeout: '0'
  execution.checkpointing.alignment-timeout: as execution.checkpointing.aligned-checkpoint-timeout
  execution.checkpointing.dir: ''
  execution.checkpointing.externalized-checkpoint-retention: ''
  execution.checkpointing.externalized-checkpoint-retention (choices): [retain-on-cancellation, delete-on-cancellation,
    no-externalized-checkpoints]
  execution.checkpointing.incremental: 'False'
  execution.checkpointing.interval: '-1'
  execution.checkpointing.max-concurrent-checkpoints: '1'
  execution.checkpointing.max-state-size: '5242880'
  execution.checkpointing.min-pause: '0'
  execution.checkpointing.mode: exactly-once
  execution.checkpointing.mode (choices): [exactly-once, at-least-once]
  execution.checkpointing.num-retained: '1'
  execution.checkpointing.savepoint-dir: ''
  execution.checkpointing.storage: ''
  execution.checkpointing.storage (choices): [jobmanager, filesystem]
  execution.checkpointing.timeout: '600000'
  execution.checkpointing.tolerable-failed-checkpoints: '0'
  execution.checkpointing.unaligned: as execution.checkpointing.unaligned.enabled
  execution.checkpointing.unaligned.enabled: 'False'
  execution.checkpointing.unaligned.forced: 'False'
  execution.errors.full-traceback: 'False'
  execution.errors.hide-records: 'False'
  execution.errors.pdb: 'False'
  execution.native-tier: auto
  execution.native-tier (choices): [auto, 'off', always]
  execution.ray.address: auto
  execution.ray.coordinator-resources: '{}'
  execution.ray.environment: ()
  execution.ray.worker.cpus: '1.0'
  execution.ray.worker.gpus: '0.0'
  execution.ray.worker.memory: '0'
  execution.ray.worker.resources: '{}'
  execution.runtime-mode: streaming
  execution.runtime-mode (choices): [streaming, batch, automatic]
  execution.savepoint.ignore-unclaimed-state: as execution.state-recovery.ignore-unclaimed-state
  execution.savepoint.path: as execution.state-recovery.path
  execution.standby: 'False'
  execution.state-recovery.drop: ()
  execution.state-recovery.fresh: 'False'
  execution.state-recovery.ignore-unclaimed-state: 'False'
  execution.state-recovery.keep: ()
  execution.state-recovery.path: ''
  execution.state-recovery.reset-watermarks: 'False'
  execution.stop.timeout: '7000'
  execution.target: ''
  heartbeat.timeout: '50000'
  parallelism.default: '1'
  parallelism.min: '-1'
  pekko.framesize: '10485760'
  pipeline.auto-generate-uids: 'True'
  pipeline.auto-watermark-interval: '200'
  pipeline.max-parallelism: '-1'
  pipeline.name: ''
  pipeline.operator-chaining: as pipeline.operator-chaining.enabled
  pipeline.operator-chaining.enabled: 'True'
  pipeline.time-characteristic: event-time
  pipeline.time-characteristic (choices): [event-time, processing-time, ingestion-time]
  pipeline.watermark-advance-when-idle: 'False'
  pipeline.watermark-future-limit: '1800000'
  pipeline.watermark-stall-warning: '5000'
  python.fn-execution.bundle.size: '100000'
  python.requirements: ''
  rest.bind-address: 127.0.0.1
  rest.history.dir: ''
  rest.history.interval: '5000'
  rest.port: '-1'
  rest.token: ''
  restart-strategy: as restart-strategy.type
  restart-strategy.exponential-delay.attempts-before-reset-backoff: '2147483647'
  restart-strategy.exponential-delay.backoff-multiplier: '1.5'
  restart-strategy.exponential-delay.initial-backoff: '1000'
  restart-strategy.exponential-delay.jitter-factor: '0.1'
  restart-strategy.exponential-delay.max-backoff: '60000'
  restart-strategy.exponential-delay.reset-backoff-threshold: '3600000'
  restart-strategy.failure-rate.delay: '1000'
  restart-strategy.failure-rate.failure-rate-interval: '60000'
  restart-strategy.failure-rate.max-failures-per-interval: '1'
  restart-strategy.fixed-delay.attempts: '1'
  restart-strategy.fixed-delay.delay: '1000'
  restart-strategy.type: ''
  restart-strategy.type (choices): [none, fixed-delay, failure-rate, exponential-delay]
  security.ssl.internal.ca-file: ''
  security.ssl.internal.certificate-file: ''
  security.ssl.internal.enabled: 'False'
  security.ssl.internal.key-file: ''
  state.backend: as state.backend.type
  state.backend.async: 'True'
  state.backend.incremental: as execution.checkpointing.incremental
  state.backend.rocksdb.localdir: ''
  state.backend.rocksdb.memory.fixed-per-slot: '536870912'
  state.backend.rocksdb.timer-service.factory: rocksdb
  state.backend.rocksdb.timer-service.factory (choices): [rocksdb, heap]
  state.backend.type: hashmap
  state.backend.type (choices): [hashmap, filesystem, jobmanager, rocksdb, forst]
  state.checkpoint-storage: as execution.checkpointing.storage
  state.checkpoints.dir: as execution.checkpointing.dir
  state.checkpoints.num-retained: as execution.checkpointing.num-retained
  state.savepoints.dir: as execution.checkpointing.savepoint-dir
definitions:
  AfterMatchSkipStrategy:
    (): [throw_exception_on_miss]
    __init__: (how, name=None, fails_on_miss=False)
    skip_to_first: static (pattern_name)
    skip_to_last: static (pattern_name)
    static (): [no_skip, skip_past_last_event, skip_to_next]
  AggregateFunction:
    (bases): [Function]
    abstract (): [create_accumulator]
    add: abstract (value, accumulator)
    get_result: abstract (accumulator)
    merge: abstract (acc_a, acc_b)
  AggregatingState:
    (bases): [MergingState]
  AggregatingStateDescriptor:
    (): [get_agg_function]
    (bases): [StateDescriptor]
    __init__: (name, agg_function, state_type_info)
  AllWindowFunction:
    (bases): [Function]
    apply: abstract (window, inputs)
  AllWindowedStream:
    (): [get_execution_environment, get_input_type]
    aggregate: (aggregate_function, window_function=None, accumulator_type=None, output_type=None)
    allowed_lateness: (time_ms)
    apply: (window_function, output_type=None)
    evictor: (evictor)
    process: (process_window_function, output_type=None)
    reduce: (reduce_function, window_function=None, output_type=None)
    side_output_late_data: (output_tag)
    top_n: (n, by, window_function=None, *, ascending=False)
    trigger: (trigger)
  AppendingState:
    (bases): [State]
    abstract (): [get]
    add: abstract (value)
  AsyncDataStream:
    ordered_wait: static (data_stream, async_function, timeout, capacity=100, output_type=None)
    ordered_wait_with_retry: static (data_stream, async_function, timeout, async_retry_strategy, capacity=100, output_type=None)
    unordered_wait: static (data_stream, async_function, timeout, capacity=100, output_type=None)
    unordered_wait_with_retry: static (data_stream, async_function, timeout, async_retry_strategy, capacity=100, output_type=None)
  AsyncFunction:
    (bases): [Function]
    async_invoke: abstract async (value)
    timeout: (value)
  AsyncRetryPredicate:
    abstract (): [exception_predicate, result_predicate]
  AsyncRetryStrategy:
    abstract (): [get_retry_predicate]
    can_retry: abstract (current_attempts)
    exponential_backoff: static (max_attempts, initial_delay, max_retry_delay, multiplier, result_predicate, exception_predicate)
    fixed_delay: static (max_attempts, backoff_time_millis, result_predicate, exception_predicate)
    get_backoff_time_millis: abstract (current_attempts)
    static (): [no_restart]
  AsyncScalarFunction:
    (bases): [UserDefinedFunction]
    eval: abstract async (*args)
  AvroBulkWriters:
    for_generic_record: static (schema)
  AvroFileFormat:
    (): [get_produced_type]
    (bases): [StreamFormat]
    __init__: (schema, *, max_record_size=16777216)
    read: (file, path, position)
  AvroInputFormat:
    (): [get_produced_type]
    (bases): [InputFormat]
    __init__: (path, schema)
  AvroParquetReaders:
    for_generic_record: static (schema)
  AvroParquetWriters:
    for_generic_record: static (schema)
  AvroRowDeserializationSchema:
    (bases): [DeserializationSchema]
    __init__: (record_class=None, avro_schema_string=None)
  AvroRowSerializationSchema:
    (bases): [SerializationSchema]
    __init__: (record_class=None, avro_schema_string=None)
  AvroSchema:
    __init__: (json_schema)
    parse_file: static (file_path)
    parse_string: static (json_schema)
  BadRecord:
    (operators): [eq, hash]
    __init__: (reason, *, raw=None, column=None, value=None, file=None, line=None, row=None, topic=None, partition=None, offset=None, split=None)
    attribute: [column, file, line, offset, partition, place, raw, reason, row, split, topic, value]
  BadRecordError:
    (bases): [HeadraceError, ValueError]
  BaseBroadcastProcessFunction:
    (bases): [Function]
  BaseBroadcastProcessFunction.BaseContext:
    abstract (): [current_processing_time, current_watermark, timestamp]
  BaseBroadcastProcessFunction.Context:
    (bases): [BaseBroadcastProcessFunction.BaseContext]
    get_broadcast_state: abstract (state_descriptor)
  BaseBroadcastProcessFunction.ReadOnlyContext:
    (bases): [BaseBroadcastProcessFunction.BaseContext]
    get_broadcast_state: abstract (state_descriptor)
  BasicArrayTypeInfo:
    (bases): [TypeInformation]
    __init__: (element_type)
  BasicType:
    BIG_DEC: '''BigDecimal'''
    BIG_INT: '''BigInteger'''
    BOOLEAN: '''Boolean'''
    BYTE: '''Byte'''
    CHAR: '''Char'''
    DOUBLE: '''Double'''
    FLOAT: '''Float'''
    INSTANT: '''Instant'''
    INT: '''Integer'''
    LONG: '''Long'''
    SHORT: '''Short'''
    STRING: '''String'''
  BasicTypeInfo:
    (bases): [TypeInformation]
    __init__: (basic_type)
    static (): [BIG_DEC_TYPE_INFO, BIG_INT_TYPE_INFO, BOOLEAN_TYPE_INFO, BYTE_TYPE_INFO, CHAR_TYPE_INFO,
      DOUBLE_TYPE_INFO, FLOAT_TYPE_INFO, INSTANT_TYPE_INFO, INT_TYPE_INFO, LONG_TYPE_INFO, SHORT_TYPE_INFO,
      STRING_TYPE_INFO]
  BroadcastConnectedStream:
    attribute: [broadcast_state_descriptors, broadcast_stream, non_broadcast_stream]
    process: (func, output_type=None)
  BroadcastProcessFunction:
    (bases): [BaseBroadcastProcessFunction]
    process_broadcast_element: abstract (value, ctx)
    process_element: abstract (value, ctx)
  BroadcastProcessFunction.Context:
    (bases): [BaseBroadcastProcessFunction.Context]
  BroadcastProcessFunction.ReadOnlyContext:
    (bases): [BaseBroadcastProcessFunction.ReadOnlyContext]
  BroadcastState:
    (bases): [ReadOnlyBroadcastState]
    (operators): [contains, delitem, getitem, iter, setitem]
    put: abstract (key, value)
    put_all: abstract (dict_value)
    remove: abstract (key)
  BroadcastStream:
    attribute: [broadcast_state_descriptors, input_stream]
  BucketAssigner:
    date_time_bucket_assigner: static (format_str='yyyy-MM-dd--HH', timezone_id=None)
    get_bucket_id: (element, context)
    static (): [base_path_bucket_assigner]
  BucketAssigner.Context:
    (): [current_processing_time, timestamp]
  BulkFormat:
    abstract (): [get_produced_type]
    read: abstract (file, path, position)
  BulkWriterFactory: {}
  ByteArraySchema:
    (bases): [SerializationSchema, DeserializationSchema]
  CEP:
    pattern: static (input, pattern)
  CURRENT_RANGE: attribute
  CURRENT_ROW: attribute
  CalendarEventTimeWindows:
    (): [is_event_time]
    (bases): [WindowAssigner]
    __init__: (unit, zone, first_day)
    assign_windows: (element, timestamp, context)
    attribute: [first_day, unit, zone]
    days: static (zone)
    get_default_trigger: (env)
    months: static (zone)
    weeks: static (zone, first_day=0)
    window_at: (timestamp)
  ChangelogMode:
    (operators): [eq, hash]
    static (): [all, insert_only, upsert]
  CheckpointConfig:
    (): [disable_unaligned_checkpoints, get_aligned_checkpoint_timeout, get_alignment_timeout, get_checkpoint_interval,
      get_checkpoint_storage, get_checkpoint_timeout, get_checkpointing_mode, get_externalized_checkpoint_cleanup,
      get_externalized_checkpoint_retention, get_max_concurrent_checkpoints, get_min_pause_between_checkpoints,
      get_num_retained_checkpoints, get_tolerable_checkpoint_failure_number, is_checkpointing_enabled,
      is_externalized_checkpoints_enabled, is_fail_on_checkpointing_errors, is_force_unaligned_checkpoints,
      is_unaligned_checkpoints_enabled]
    DEFAULT_MAX_CONCURRENT_CHECKPOINTS: '1'
    DEFAULT_MIN_PAUSE_BETWEEN_CHECKPOINTS: '0'
    DEFAULT_MODE: EXACTLY_ONCE
    DEFAULT_TIMEOUT: '600000'
    enable_externalized_checkpoints: (cleanup_mode)
    enable_unaligned_checkpoints: (enabled=True)
    set_aligned_checkpoint_timeout: (alignment_timeout)
    set_alignment_timeout: (alignment_timeout)
    set_checkpoint_interval: (checkpoint_interval)
    set_checkpoint_storage: (storage)
    set_checkpoint_storage_dir: (checkpoint_path)
    set_checkpoint_timeout: (checkpoint_timeout)
    set_checkpointing_mode: (checkpointing_mode)
    set_externalized_checkpoint_cleanup: (cleanup_mode)
    set_externalized_checkpoint_retention: (retention_mode)
    set_fail_on_checkpointing_errors: (fail_on_checkpointing_errors)
    set_force_unaligned_checkpoints: (force_unaligned_checkpoints=True)
    set_max_concurrent_checkpoints: (max_concurrent_checkpoints)
    set_min_pause_between_checkpoints: (min_pause_between_checkpoints)
    set_num_retained_checkpoints: (num_retained_checkpoints)
    set_tolerable_checkpoint_failure_number: (tolerable_checkpoint_failure_number)
  CheckpointError:
    (bases): [HeadraceError]
  CheckpointListener:
    notify_checkpoint_aborted: (checkpoint_id)
    notify_checkpoint_complete: abstract (checkpoint_id)
  CheckpointStorage: {}
  CheckpointedFunction:
    initialize_state: abstract (context)
    snapshot_state: abstract (context)
  CheckpointingMode:
    AT_LEAST_ONCE: '1'
    EXACTLY_ONCE: '0'
  CloseableIterator:
    (): [close, next]
    (operators): [enter, exit, iter, next]
  CoFlatMapFunction:
    (bases): [Function]
    flat_map1: abstract (value)
    flat_map2: abstract (value)
  CoGroupFunction:
    (bases): [Function]
    co_group: abstract (first, second)
  CoGroupedStreams:
    allowed_lateness: (time_ms)
    apply: (function, output_type=None)
    equal_to: (key_selector, key_type=None)
    evictor: (evictor)
    trigger: (trigger)
    where: (key_selector, key_type=None)
    window: (window_assigner)
  CoMapFunction:
    (bases): [Function]
    map1: abstract (value)
    map2: abstract (value)
  CoProcessFunction:
    (bases): [Function]
    process_element1: abstract (value, ctx)
    process_element2: abstract (value, ctx)
  CoProcessFunction.Context:
    abstract (): [timer_service, timestamp]
  Column:
    (): [to_list]
    (operators): [eq, hash, len]
    __init__: (item_class, data, offsets=None, present=None)
    attribute: [data, item_class, offsets, present]
  CompletableFuture:
    (): [cancel, cancelled, done, exception, result]
  ConfigOption: {}
  ConfigOptions:
    key: static (key)
  ConfigOptions.OptionBuilder:
    (): [boolean_type, double_type, float_type, int_type, long_type, string_type]
  ConfigOptions.TypedConfigOptionBuilder:
    (): [no_default_value]
    default_value: (value)
  Configuration:
    (): [key_set, to_dict]
    (operators): [eq, hash]
    __init__: (other=None)
    add_all: (other, prefix=None)
    add_all_to_dict: (target_dict)
    contains_key: (key)
    from_dict: static (map)
    get_boolean: (key, default_value)
    get_bytearray: (key, default_value)
    get_float: (key, default_value)
    get_integer: (key, default_value)
    get_string: (key, default_value)
    parse_list_value: static (value)
    remove_config: (key)
    set_boolean: (key, value)
    set_bytearray: (key, value)
    set_float: (key, value)
    set_integer: (key, value)
    set_string: (key, value)
  ConfluentRegistryAvroDeserializationSchema:
    (bases): [AvroRowDeserializationSchema]
    __init__: (avro_schema_string, url, registry_configs=None)
  ConfluentRegistryAvroSerializationSchema:
    (bases): [AvroRowSerializationSchema]
    __init__: (subject, avro_schema_string, url, registry_configs=None)
  ConnectedStreams:
    attribute: [stream1, stream2]
    flat_map: (func, output_type=None)
    key_by: (key_selector1, key_selector2, key_type=None)
    map: (func, output_type=None)
    process: (func, output_type=None)
    transform: (operator_name, output_type, operator)
  ContinuousEventTimeTrigger:
    (bases): [Trigger]
    __init__: (interval)
    attribute: [interval]
    clear: (window, ctx)
    of: static (interval)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
  ContinuousProcessingTimeTrigger:
    (bases): [Trigger]
    __init__: (interval)
    attribute: [interval]
    clear: (window, ctx)
    of: static (interval)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
  CountEvictor:
    (bases): [Evictor]
    __init__: (max_count, do_evict_after=False)
    evict_after: (elements, size, window, ctx)
    evict_before: (elements, size, window, ctx)
    of: static (max_count, do_evict_after=False)
  CountSlidingWindowAssigner:
    (): [is_event_time]
    (bases): [WindowAssigner]
    __init__: (window_size, window_slide)
    assign_windows: (element, timestamp, context)
    get_default_trigger: (env)
    of: static (window_size, window_slide)
  CountTrigger:
    (bases): [Trigger]
    __init__: (window_size)
    clear: (window, ctx)
    of: static (window_size)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
  CountTumblingWindowAssigner:
    (): [is_event_time]
    (bases): [WindowAssigner]
    __init__: (window_size)
    assign_windows: (element, timestamp, context)
    get_default_trigger: (env)
    of: static (window_size)
  CountWindow:
    (): [max_timestamp]
    (bases): [Window]
    (operators): [eq, hash]
    __init__: (id)
    attribute: [id]
  CountWindowSerializer:
    (bases): [TypeSerializer]
    deserialize: (stream)
    serialize: (element, stream)
  Counter:
    (bases): [Metric]
    abstract (): [get_count]
    dec: abstract (n=1)
    inc: abstract (n=1)
  CsvBulkWriters:
    for_schema: static (schema)
  CsvReaderFormat:
    (): [get_produced_type]
    __init__: (schema)
    for_schema: static (schema)
    read: (file, path, position)
  CsvRowDeserializationSchema:
    (bases): [DeserializationSchema]
  CsvRowDeserializationSchema.Builder:
    (): [build]
    __init__: (type_info)
    set_allow_comments: (allow_comments)
    set_array_element_delimiter: (delimiter)
    set_escape_character: (c)
    set_field_delimiter: (delimiter)
    set_ignore_parse_errors: (ignore_parse_errors)
    set_null_literal: (null_literal)
    set_quote_character: (c)
  CsvRowSerializationSchema:
    (bases): [SerializationSchema]
  CsvRowSerializationSchema.Builder:
    (): [build, disable_quote_character]
    __init__: (type_info)
    set_array_element_delimiter: (delimiter)
    set_escape_character: (c)
    set_escape_formulas: (escape=True)
    set_field_delimiter: (c)
    set_line_delimiter: (delimiter)
    set_null_literal: (s)
    set_quote_character: (c)
  CsvSchema:
    (): [size]
    (operators): [len]
    static (): [builder]
  CsvSchemaBuilder:
    (): [__init__, build, clear_columns, disable_array_element_separator, disable_escape_char, disable_quote_char,
      size]
    (operators): [len]
    add_array_column: (name, separator=';', element_type=None)
    add_boolean_column: (name)
    add_columns_from: (schema)
    add_number_column: (name, number_type=None)
    add_string_column: (name)
    remove_array_element_separator: (index)
    set_allow_comments: (allow=True)
    set_any_property_name: (name)
    set_array_element_separator: (separator)
    set_charset: (charset_name)
    set_column_separator: (char)
    set_day_first: (day_first=True)
    set_decimal_separator: (char)
    set_escape_char: (char)
    set_escape_formulas: (escape=True)
    set_line_separator: (separator)
    set_max_record_size: (size_bytes)
    set_null_value: (null_value)
    set_quote_char: (char)
    set_skip_first_data_row: (skip=True)
    set_strict_headers: (strict=True)
    set_use_header: (use=True)
  DataGeneratorSource:
    (bases): [Source]
    __init__: (generator_function, count=None, records_per_second=None)
    emits_fresh_records: 'True'
    read: (split, position)
  DataStream:
    (): [cache, disable_chaining, force_non_parallel, forward, get_bad_records, get_execution_config,
      get_execution_environment, get_name, get_type, global_, rebalance, rescale, shuffle, skip_bad_records,
      start_new_chain]
    add_sink: (sink_func)
    assign_timestamps_and_watermarks: (watermark_strategy)
    broadcast: (broadcast_state_descriptor=None, *other_broadcast_state_descriptors)
    co_group: (other)
    connect: (ds)
    execute_and_collect: (job_execution_name=None, limit=None)
    filter: (func)
    flat_map: (func, output_type=None)
    formerly: (operator)
    get_side_output: (output_tag)
    join: (other)
    key_by: (key_selector, key_type=None)
    lookup_join: (key_selector, lookup, *, how='inner', cache_size=0, cache_ttl=..., timeout=..., retries=..., max_batch_size=1000, max_delay=...)
    map: (func, output_type=None)
    map_batches: (func, output_type=None, *, batch_format='list', fields=None, with_input=False, max_size=4096, max_delay=...)
    migrate_state: (name, convert=None, *, to=None, version=1)
    name: (name)
    partition_custom: (partitioner, key_selector)
    print: (sink_identifier=None)
    process: (func, output_type=None)
    project: (*field_indexes)
    set_buffer_timeout: (timeout_millis)
    set_checkpointing_mode: (mode)
    set_description: (description)
    set_max_parallelism: (max_parallelism)
    set_parallelism: (parallelism)
    set_uid_hash: (uid_hash)
    sink_to: (sink)
    slot_sharing_group: (slot_sharing_group)
    transform: (operator_name, output_type, operator)
    uid: (uid)
    union: (*streams)
    window_all: (window_assigner)
  DataStreamSink:
    (): [disable_chaining]
    formerly: (operator)
    migrate_state: (name, convert=None, *, to=None, version=1)
    name: (name)
    set_checkpointing_mode: (mode)
    set_description: (description)
    set_parallelism: (parallelism)
    set_uid_hash: (uid_hash)
    slot_sharing_group: (slot_sharing_group)
    uid: (uid)
  DataType:
    (): [not_null, nullable]
    (operators): [eq, hash]
  DataTypes:
    ARRAY: static (element_type, nullable=True)
    BIGINT: static (nullable=True)
    BINARY: static (length, nullable=True)
    BOOLEAN: static (nullable=True)
    BYTES: static (nullable=True)
    CHAR: static (length, nullable=True)
    DATE: static (nullable=True)
    DECIMAL: static (precision, scale, nullable=True)
    DOUBLE: static (nullable=True)
    FIELD: static (name, data_type, description=None)
    FLOAT: static (nullable=True)
    INT: static (nullable=True)
    LIST_VIEW: static (element_type, nullable=True)
    MAP: static (key_type, value_type, nullable=True)
    MAP_VIEW: static (key_type, value_type, nullable=True)
    MULTISET: static (element_type, nullable=True)
    ROW: static (row_fields=(), nullable=True)
    SMALLINT: static (nullable=True)
    STRING: static (nullable=True)
    TIME: static (precision=0, nullable=True)
    TIMESTAMP: static (precision=6, nullable=True)
    TIMESTAMP_LTZ: static (precision=6, nullable=True)
    TIMESTAMP_WITH_LOCAL_TIME_ZONE: static (precision=6, nullable=True)
    TINYINT: static (nullable=True)
    VARBINARY: static (length, nullable=True)
    VARCHAR: static (length, nullable=True)
  DataView: {}
  DatabaseLookup:
    (bases): [LookupFunction]
    __init__: (url, table, key, columns=None, *, schema=None, user=None, password=None)
    lookup: (keys)
  DateTypeInfo:
    (bases): [TypeInformation]
  DebeziumJsonDeserializationSchema:
    (bases): [DeserializationSchema]
    __init__: (row_type)
    changes_in: (message)
  DefaultRollingPolicy:
    (bases): [RollingPolicy]
  DeliveryGuarantee:
    AT_LEAST_ONCE: '1'
    EXACTLY_ONCE: '0'
    NONE: '2'
  DeltaEvictor:
    (bases): [Evictor]
    __init__: (threshold, delta_function, do_evict_after=False)
    evict_after: (elements, size, window, ctx)
    evict_before: (elements, size, window, ctx)
    of: static (threshold, delta_function, do_evict_after=False)
  DeltaFunction:
    get_delta: abstract (old_data_point, new_data_point)
  DeltaTrigger:
    (bases): [Trigger]
    __init__: (threshold, delta_function)
    clear: (window, ctx)
    of: static (threshold, delta_function)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
  DeserializationSchema:
    (): [get_produced_type, open]
    deserialize: (message)
  Distribution:
    (bases): [Metric]
    update: abstract (value)
  Duration:
    (): [to_milliseconds]
    (operators): [eq, hash]
    __init__: (nanos)
    of_days: static (days)
    of_hours: static (hours)
    of_millis: static (millis)
    of_minutes: static (minutes)
    of_nanos: static (nanos)
    of_seconds: static (seconds)
  DynamicEventTimeSessionWindows:
    (): [is_event_time]
    (bases): [MergingWindowAssigner]
    __init__: (session_window_time_gap_extractor)
    assign_windows: (element, timestamp, context)
    get_default_trigger: (env)
    merge_windows: (windows, callback)
    with_dynamic_gap: static (extractor)
  DynamicProcessingTimeSessionWindows:
    (): [is_event_time]
    (bases): [MergingWindowAssigner]
    __init__: (session_window_time_gap_extractor)
    assign_windows: (element, timestamp, context)
    get_default_trigger: (env)
    merge_windows: (windows, callback)
    with_dynamic_gap: static (extractor)
  EmbeddedRocksDBStateBackend:
    (): [get_db_storage_paths, get_number_of_transfer_threads, get_options, get_predefined_options, is_incremental_checkpoints_enabled]
    (bases): [StateBackend]
    __init__: (enable_incremental_checkpointing=None)
    set_db_storage_paths: (*paths)
    set_number_of_transfer_threads: (number_of_transfering_threads)
    set_options: (options_factory_class_name)
    set_predefined_options: (options)
  Encoder:
    simple_string_encoder: static (charset_name='UTF-8')
  Encoding:
    (operators): [eq, hash]
    __init__: (encode, classes)
    attribute: [classes, encode]
  Entry:
    (operators): [eq, hash]
    __init__: (*, operator, subtask, state, kind, key=None, window=None, value=None, refreshed=None)
    attribute: [key, kind, operator, refreshed, state, subtask, value, window]
  EnvironmentSettings:
    (): [get_built_in_catalog_name, get_built_in_database_name, get_configuration, is_streaming_mode]
    static (): [in_batch_mode, in_streaming_mode, new_instance]
  EnvironmentSettings.Builder:
    (): [__init__, build, in_batch_mode, in_streaming_mode, use_blink_planner]
    with_built_in_catalog_name: (built_in_catalog_name)
    with_built_in_database_name: (built_in_database_name)
    with_configuration: (config)
  EventTimeSessionWindows:
    (): [is_event_time]
    (bases): [MergingWindowAssigner]
    __init__: (session_gap)
    assign_windows: (element, timestamp, context)
    get_default_trigger: (env)
    merge_windows: (windows, callback)
    with_dynamic_gap: static (extractor)
    with_gap: static (size)
  EventTimeTrigger:
    (bases): [Trigger]
    clear: (window, ctx)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
    static (): [create]
  Evictor:
    evict_after: abstract (elements, size, window, ctx)
    evict_before: abstract (elements, size, window, ctx)
  EvictorContext:
    abstract (): [get_current_processing_time, get_current_watermark, get_metric_group]
  ExecutionConfig:
    (): [disable_auto_generated_uids, disable_auto_type_registration, disable_closure_cleaner, disable_force_avro,
      disable_force_kryo, disable_generic_types, disable_object_reuse, enable_auto_generated_uids, enable_closure_cleaner,
      enable_force_avro, enable_force_kryo, enable_generic_types, enable_object_reuse, get_auto_watermark_interval,
      get_default_input_dependency_constraint, get_default_kryo_serializer_classes, get_execution_mode,
      get_global_job_parameters, get_latency_tracking_interval, get_max_parallelism, get_parallelism,
      get_registered_kryo_types, get_registered_pojo_types, get_registered_types_with_kryo_serializer_classes,
      get_restart_strategy, get_task_cancellation_interval, get_task_cancellation_timeout, has_auto_generated_uids_enabled,
      has_generic_types_disabled, is_auto_type_registration_disabled, is_closure_cleaner_enabled, is_force_avro_enabled,
      is_force_kryo_enabled, is_object_reuse_enabled, is_use_snapshot_compression]
    (operators): [eq, hash]
    PARALLELISM_DEFAULT: '-1'
    PARALLELISM_UNKNOWN: '-2'
    add_default_kryo_serializer: (type_class_name, serializer_class_name)
    register_kryo_type: (type_class_name)
    register_pojo_type: (type_class_name)
    register_type_with_kryo_serializer: (type_class_name, serializer_class_name)
    set_auto_watermark_interval: (interval)
    set_default_input_dependency_constraint: (input_dependency_constraint)
    set_execution_mode: (execution_mode)
    set_global_job_parameters: (global_job_parameters_dict)
    set_latency_tracking_interval: (interval)
    set_max_parallelism: (max_parallelism)
    set_parallelism: (parallelism)
    set_restart_strategy: (restart_strategy_configuration)
    set_task_cancellation_interval: (interval)
    set_task_cancellation_timeout: (timeout)
    set_use_snapshot_compression: (use_snapshot_compression)
  ExecutionMode:
    BATCH: '2'
    BATCH_FORCED: '3'
    PIPELINED: '0'
    PIPELINED_FORCED: '1'
  ExplainDetail:
    CHANGELOG_MODE: '1'
    ESTIMATED_COST: '0'
    JSON_EXECUTION_PLAN: '2'
    PLAN_ADVICE: '3'
  ExponentialBackoffDelayRetryStrategy:
    (): [get_retry_predicate]
    (bases): [AsyncRetryStrategy]
    __init__: (max_attempts, initial_delay, max_retry_delay, multiplier, result_predicate, exception_predicate)
    can_retry: (current_attempts)
    get_backoff_time_millis: (current_attempts)
  Expression:
    (operators): [eq, getitem, hash, le, lt]
    alias: (name, *extra_names)
    array_append: (*args)
    array_concat: (*args)
    array_contains: (*args)
    array_distinct: (*args)
    array_except: (*args)
    array_intersect: (*args)
    array_join: (*args)
    array_max: (*args)
    array_min: (*args)
    array_position: (*args)
    array_prepend: (*args)
    array_remove: (*args)
    array_reverse: (*args)
    array_slice: (*args)
    array_sort: (*args)
    array_union: (*args)
    at: (*args)
    attribute: [abs, acos, array_agg, asc, ascii, asin, atan, avg, bin, cardinality, char_length, chr,
      collect, cos, cosh, cot, count, day, days, degrees, desc, distinct, element, end, exp, first_value,
      flatten, from_base64, hex, hour, hours, init_cap, is_false, is_not_false, is_not_null, is_not_true,
      is_null, is_true, last_value, ln, log10, log2, lower_case, map_entries, map_keys, map_values, max,
      md5, milli, millis, min, minute, minutes, month, months, proctime, quarter, quarters, radians, reverse,
      rowtime, second, seconds, sha1, sha224, sha256, sha384, sha512, sign, sin, sinh, sqrt, start, stddev_pop,
      stddev_samp, sum, sum0, tan, tanh, to_base64, to_date, to_time, to_timestamp, unhex, upper_case,
      var_pop, var_samp, week, weeks, year, years]
    between: (*args)
    btrim: (*args)
    cast: (data_type)
    ceil: (*args)
    concat: (*args)
    decode: (*args)
    elt: (*args)
    encode: (*args)
    ends_with: (*args)
    extract: (time_interval_unit)
    floor: (*args)
    get: (*args)
    if_null: (*args)
    in_: (first_element_or_table, *remaining_elements)
    instr: (*args)
    is_json: (*args)
    json_exists: (*args)
    json_query: (path, wrapping_behavior=WITHOUT_ARRAY, on_empty=NULL, on_error=NULL)
    json_quote: (*args)
    json_unquote: (*args)
    json_value: (path, returning_type='STRING', on_empty=NULL, default_on_empty=None, on_error=NULL, default_on_error=None)
    left: (*args)
    like: (*args)
    list_agg: (*args)
    locate: (*args)
    log: (base=None)
    lpad: (*args)
    ltrim: (*args)
    map_union: (*args)
    not_between: (lower_bound, upper_bound)
    over: (alias)
    overlay: (*args)
    parse_url: (*args)
    percentile: (*args)
    position: (*args)
    printf: (*args)
    regexp: (*args)
    regexp_count: (*args)
    regexp_extract: (*args)
    regexp_extract_all: (*args)
    regexp_instr: (*args)
    regexp_replace: (*args)
    regexp_substr: (*args)
    repeat: (*args)
    replace: (*args)
    right: (*args)
    round: (*args)
    rpad: (*args)
    rtrim: (*args)
    sha2: (*args)
    similar: (*args)
    split: (*args)
    split_index: (*args)
    starts_with: (*args)
    str_to_map: (*args)
    substr: (*args)
    substring: (*args)
    then: (*args)
    translate: (*args)
    trim: (*args)
    trim_leading: (*args)
    trim_trailing: (*args)
    truncate: (*args)
    try_cast: (data_type)
    url_decode: (*args)
    url_encode: (*args)
  ExternalTypeInfo:
    (bases): [TypeInformation]
    __init__: (type_info)
  ExternalizedCheckpointCleanup:
    DELETE_ON_CANCELLATION: '0'
    NO_EXTERNALIZED_CHECKPOINTS: '2'
    RETAIN_ON_CANCELLATION: '1'
  ExternalizedCheckpointRetention:
    DELETE_ON_CANCELLATION: '0'
    NO_EXTERNALIZED_CHECKPOINTS: '2'
    RETAIN_ON_CANCELLATION: '1'
  FileEnumeratorProvider:
    static (): [default_non_splittable_file_enumerator, default_splittable_file_enumerator]
  FileSink:
    (bases): [Sink]
    (operators): [eq]
    create_writer: (context)
    for_bulk_format: static (base_path, writer_factory)
    for_row_format: static (base_path, encoder)
  FileSink.BaseBuilder:
    (): [build, disable_compact]
    enable_compact: (strategy, compactor)
    with_bucket_assigner: (bucket_assigner)
    with_bucket_check_interval: (interval)
    with_compression: (compression)
    with_output_file_config: (output_file_config)
    with_rolling_policy: (rolling_policy)
  FileSink.BulkFormatBuilder:
    (bases): [FileSink.BaseBuilder]
  FileSink.RowFormatBuilder:
    (bases): [FileSink.BaseBuilder]
  FileSource:
    (bases): [Source]
    (operators): [eq]
    can_be_sampled: 'True'
    emits_fresh_records: 'True'
    for_bulk_file_format: static (bulk_format, *paths)
    for_record_stream_format: static (stream_format, *paths)
    read: (split, position)
  FileSourceBuilder:
    (): [build, in_time_order, process_static_file_set]
    monitor_continuously: (discovery_interval, *, quiet_period=...)
    set_file_enumerator: (file_enumerator)
    set_split_assigner: (split_assigner)
  FileSplitAssignerProvider:
    static (): [locality_aware_split_assigner]
  FileSystemCheckpointStorage:
    (): [get_checkpoint_path, get_min_file_size_threshold, get_savepoint_path, get_write_buffer_size]
    (bases): [CheckpointStorage]
    MAX_FILE_STATE_THRESHOLD: '1048576'
    __init__: (checkpoint_path, file_state_size_threshold=None, write_buffer_size=-1)
  FilterFunction:
    (bases): [Function]
    filter: abstract (value)
  FixedDelayRetryStrategy:
    (): [get_retry_predicate]
    (bases): [AsyncRetryStrategy]
    __init__: (max_attempts, backoff_time_millis, result_predicate, exception_predicate)
    can_retry: (current_attempts)
    get_backoff_time_millis: (current_attempts)
  FlatJoinFunction:
    (bases): [Function]
    join: abstract (first, second)
  FlatMapFunction:
    (bases): [Function]
    flat_map: abstract (value)
  FlinkKafkaConsumer:
    (bases): [FlinkKafkaConsumerBase]
    __init__: (topics, deserialization_schema, properties)
  FlinkKafkaConsumerBase:
    (): [disable_filter_restored_partitions_with_subscribed_topics, set_start_from_earliest, set_start_from_group_offsets,
      set_start_from_latest]
    (bases): [KafkaSource]
    set_commit_offsets_on_checkpoints: (commit_on_checkpoints)
    set_start_from_timestamp: (startup_offsets_timestamp)
  FlinkKafkaProducer:
    (): [ignore_failures_after_transaction_timeout]
    (bases): [FlinkKafkaProducerBase]
    __init__: (topic, serialization_schema, producer_config, kafka_producer_pool_size=5, semantic=None)
  FlinkKafkaProducerBase:
    (bases): [KafkaSink]
    set_flush_on_checkpoint: (flush_on_checkpoint)
    set_log_failures_only: (log_failures_only)
    set_write_timestamp_to_kafka: (write_timestamp_to_kafka)
  Followed:
    (bases): [tuple]
    __init__: (news, is_last=False, progress=None)
    attribute: [is_last, news, position, progress]
    of: static (position)
  FormatDescriptor:
    (): [get_format, get_options]
    for_format: static (format)
  FormatDescriptor.Builder:
    (): [build]
    option: (key, value)
  FsStateBackend:
    (): [get_checkpoint_path, get_min_file_size_threshold, get_write_buffer_size, is_using_asynchronous_snapshots]
    (bases): [StateBackend]
    __init__: (checkpoint_directory_uri, default_savepoint_directory_uri=None, file_state_size_threshold=None, write_buffer_size=None, using_asynchronous_snapshots=None)
  Function:
    (): [close, get_runtime_context]
    open: (runtime_context)
  FunctionContext:
    (): [get_attempt_number, get_index_of_this_subtask, get_max_number_of_parallel_subtasks, get_metric_group,
      get_number_of_parallel_subtasks, get_task_name, get_task_name_with_subtasks]
    get_job_parameter: (key, default_value)
  FunctionInitializationContext:
    abstract (): [get_keyed_state_store, get_operator_state_store, is_restored]
  FunctionSnapshotContext:
    abstract (): [get_checkpoint_id, get_checkpoint_timestamp]
  GenericRecordAvroTypeInfo:
    (bases): [PickledBytesTypeInfo]
    __init__: (schema)
  GlobalWindow:
    (): [max_timestamp]
    (bases): [Window]
    (operators): [eq, hash]
    static (): [get]
  GlobalWindowSerializer:
    (bases): [TypeSerializer]
    deserialize: (stream)
    serialize: (element, stream)
  GlobalWindows:
    (): [is_event_time]
    (bases): [WindowAssigner]
    assign_windows: (element, timestamp, context)
    get_default_trigger: (env)
    static (): [create]
  GroupWindow:
    (operators): [eq, hash]
    alias: (alias)
    every: (slide)
    'on': (time_field)
  GroupWindowedTable:
    group_by: (*fields)
  GroupedTable:
    aggregate: (func)
    flat_aggregate: (func)
    select: (*fields)
  Harness:
    (): [close, end_input, snapshot]
    (operators): [enter, exit]
    __init__: (build, *, inputs=1, restore=None, configuration=None)
    advance_clock: (timestamp)
    advance_watermark: (timestamp, *, input=None)
    send: (record, timestamp=None, *, input=0)
    state: (key)
    take_output: (name=None, *, timestamps=False)
    timers: (key, domain=EVENT_TIME)
    windows: (key)
  HashMapStateBackend:
    (bases): [StateBackend]
  HeadraceError:
    (bases): [Exception]
  HybridSource:
    (bases): [Source]
    builder: static (first_source)
    read: (split, position)
  HybridSourceBuilder:
    (): [__init__, build]
    add_source: (source)
  IcebergSink:
    (bases): [Sink]
    __init__: (catalog, table, row_type=None, *, partition_by=None)
    create_writer: (context)
    is_parallel: 'False'
  InputDependencyConstraint:
    ALL: '1'
    ANY: '0'
  InputFormat:
    __init__: (j_input_format=None)
  InputPart:
    abstract (): [fingerprint]
    attribute: [key, name]
    compare: (earlier)
    was_there_at: (time_ns)
  InputRange:
    (): [fingerprint]
    (bases): [InputPart]
    (operators): [eq]
    __init__: (key, name, start, stop, starts_at_oldest=False)
    attribute: [start, starts_at_oldest, stop]
  Instant:
    (): [to_epoch_milli]
    (operators): [eq, hash]
    __init__: (seconds, nanos)
    attribute: [nanos, seconds]
    of_epoch_milli: static (epoch_milli)
  InstantTypeInfo:
    (bases): [BasicTypeInfo]
  IntervalJoin:
    (): [in_event_time, lower_bound_exclusive, upper_bound_exclusive]
    between: (lower_bound, upper_bound)
    process: (function, output_type=None)
    side_output_left_late_data: (output_tag)
    side_output_right_late_data: (output_tag)
  InvalidJobError:
    (bases): [HeadraceError, ValueError]
  IterativeCondition:
    (bases): [Function]
    filter: abstract (value, ctx)
  IterativeCondition.Context:
    (): [timestamp]
    __init__: (*args, **kwargs)
    get_events_for_pattern: (name)
  JdbcConnectionOptions:
    (): [get_db_url, get_driver_name, get_password, get_user_name]
    (operators): [eq, hash]
  JdbcConnectionOptions.JdbcConnectionOptionsBuilder:
    (): [__init__, build]
    with_driver_name: (driver_name)
    with_password: (password)
    with_url: (url)
    with_user_name: (user_name)
  JdbcExecutionOptions:
    (): [get_batch_interval_ms, get_batch_size, get_max_retries]
    (operators): [eq, hash]
    static (): [builder, defaults]
  JdbcExecutionOptions.Builder:
    (): [__init__, build]
    with_batch_interval_ms: (interval_ms)
    with_batch_size: (size)
    with_max_retries: (max_retries)
  JdbcSink:
    (bases): [Sink]
    create_writer: (context)
    set_delivery_guarantee: (delivery_guarantee)
    set_rejects_table: (rejects_table)
    sink: static (sql, type_info, jdbc_connection_options, jdbc_execution_options=None)
  JobCancelledError:
    (bases): [JobExecutionError]
  JobClient:
    (): [cancel, get_accumulators, get_job_execution_result, get_job_id, get_job_status]
    stop_with_savepoint: (advance_to_end_of_event_time, savepoint_directory=None)
    trigger_savepoint: (savepoint_directory=None)
  JobExecutionError:
    (bases): [HeadraceError]
  JobExecutionResult:
    (): [get_all_accumulator_results, get_job_id, get_net_runtime]
    get_accumulator_result: (accumulator_name)
  JobID:
    (operators): [eq, hash]
  JobManagerCheckpointStorage:
    (): [get_checkpoint_path, get_max_state_size, get_savepoint_path]
    (bases): [CheckpointStorage]
    DEFAULT_MAX_STATE_SIZE: '5242880'
    __init__: (checkpoint_path=None, max_state_size=None)
  JobStatus:
    (): [is_globally_terminal_state, is_terminal_state]
    CANCELED: '5'
    CANCELLING: '4'
    CREATED: '0'
    FAILED: '3'
    FAILING: '2'
    FINISHED: '6'
    RECONCILING: '9'
    RESTARTING: '7'
    RUNNING: '1'
    SUSPENDED: '8'
  JoinFunction:
    (bases): [Function]
    join: abstract (first, second)
  JoinedStreams:
    allowed_lateness: (time_ms)
    apply: (function, output_type=None)
    equal_to: (key_selector, key_type=None)
    evictor: (evictor)
    trigger: (trigger)
    where: (key_selector, key_type=None)
    window: (window_assigner)
  JsonBulkWriters:
    for_row_type: static (row_type)
    static (): [for_values]
  JsonExistsOnError:
    ERROR: '4'
    'FALSE': '2'
    'TRUE': '1'
    UNKNOWN: '3'
  JsonLinesFormat:
    (): [get_produced_type]
    __init__: (row_type=None, *, fail_on_missing_field=False, max_record_size=16777216, max_nesting_depth=128)
    read: (file, path, position)
  JsonOnNull:
    ABSENT: '2'
    'NULL': '1'
  JsonQueryOnEmptyOrError:
    EMPTY_ARRAY: '2'
    EMPTY_OBJECT: '3'
    ERROR: '4'
    'NULL': '1'
  JsonQueryWrapper:
    CONDITIONAL_ARRAY: '2'
    UNCONDITIONAL_ARRAY: '3'
    WITHOUT_ARRAY: '1'
  JsonRowDeserializationSchema:
    (bases): [DeserializationSchema]
    static (): [builder]
  JsonRowDeserializationSchema.Builder:
    (): [__init__, build, fail_on_missing_field, ignore_parse_errors]
    json_schema: (json_schema)
    set_max_nesting_depth: (levels)
    type_info: (type_info)
  JsonRowSerializationSchema:
    (bases): [SerializationSchema]
    static (): [builder]
  JsonRowSerializationSchema.Builder:
    (): [__init__, build]
    with_type_info: (type_info)
  JsonType:
    ARRAY: '3'
    OBJECT: '4'
    SCALAR: '2'
    VALUE: '1'
  JsonValueOnEmptyOrError:
    DEFAULT: '3'
    ERROR: '2'
    'NULL': '1'
  KafkaOffsetResetStrategy:
    EARLIEST: '1'
    LATEST: '0'
    NONE: '2'
  KafkaOffsetsInitializer:
    (operators): [eq, hash]
    committed_offsets: static (offset_reset_strategy=NONE)
    offsets: static (offsets, offset_reset_strategy=EARLIEST)
    static (): [earliest, latest]
    timestamp: static (timestamp)
  KafkaRecord:
    (bases): [tuple]
    __init__: (topic, value, key=None, headers=(), partition=None, timestamp=None, offset=None)
    attribute: [headers, key, offset, partition, timestamp, topic, value]
  KafkaRecordDeserializationSchema:
    (): [get_produced_type, open]
    deserialize: (record)
    value_only: static (deserialization_schema)
  KafkaRecordSerializationSchema:
    (): [open]
    serialize: (element, timestamp)
    static (): [builder]
  KafkaRecordSerializationSchemaBuilder:
    (): [__init__, build]
    set_header_provider: (header_provider)
    set_key_serialization_schema: (key_serialization_schema)
    set_topic: (topic)
    set_topic_selector: (topic_selector)
    set_value_serialization_schema: (value_serialization_schema)
  KafkaSink:
    (bases): [Sink]
    create_writer: (context)
    static (): [builder]
  KafkaSinkBuilder:
    (): [__init__, build]
    set_bootstrap_servers: (bootstrap_servers)
    set_delivery_guarantee: (delivery_guarantee)
    set_property: (key, value)
    set_record_serializer: (record_serializer)
    set_transactional_id_prefix: (transactional_id_prefix)
  KafkaSource:
    (bases): [Source]
    provides_timestamps: 'True'
    read: (split, position)
    static (): [builder]
  KafkaSourceBuilder:
    (): [__init__, build]
    set_bootstrap_servers: (bootstrap_servers)
    set_bounded: (stopping_offsets_initializer)
    set_client_id_prefix: (prefix)
    set_deserializer: (deserializer)
    set_group_id: (group_id)
    set_partitions: (partitions)
    set_properties: (props)
    set_property: (key, value)
    set_starting_offsets: (starting_offsets_initializer)
    set_topic_pattern: (topic_pattern)
    set_topics: (*topics)
    set_unbounded: (stopping_offsets_initializer)
    set_value_only_deserializer: (deserialization_schema)
  KafkaTopicPartition:
    (operators): [eq, hash]
    __init__: (topic, partition)
  KafkaTopicSelector:
    apply: abstract (data)
  KeySelector:
    (bases): [Function]
    get_key: abstract (value)
  KeyedBroadcastProcessFunction:
    (bases): [BaseBroadcastProcessFunction]
    on_timer: (timestamp, ctx)
    process_broadcast_element: abstract (value, ctx)
    process_element: abstract (value, ctx)
  KeyedBroadcastProcessFunction.Context:
    (bases): [BaseBroadcastProcessFunction.Context]
    apply_to_keyed_state: abstract (state_descriptor, function)
  KeyedBroadcastProcessFunction.OnTimerContext:
    (bases): [KeyedBroadcastProcessFunction.ReadOnlyContext]
    abstract (): [time_domain]
  KeyedBroadcastProcessFunction.ReadOnlyContext:
    (bases): [BaseBroadcastProcessFunction.ReadOnlyContext]
    abstract (): [get_current_key, timer_service]
  KeyedCoProcessFunction:
    (bases): [Function]
    on_timer: (timestamp, ctx)
    process_element1: abstract (value, ctx)
    process_element2: abstract (value, ctx)
  KeyedCoProcessFunction.Context:
    abstract (): [get_current_key, timer_service, timestamp]
  KeyedCoProcessFunction.OnTimerContext:
    (bases): [KeyedCoProcessFunction.Context]
    abstract (): [time_domain]
  KeyedProcessFunction:
    (bases): [Function]
    on_timer: (timestamp, ctx)
    process_element: abstract (value, ctx)
  KeyedProcessFunction.Context:
    abstract (): [get_current_key, timer_service, timestamp]
  KeyedProcessFunction.OnTimerContext:
    (bases): [KeyedProcessFunction.Context]
    abstract (): [time_domain]
  KeyedStateStore:
    get_aggregating_state: abstract (state_descriptor)
    get_list_state: abstract (state_descriptor)
    get_map_state: abstract (state_descriptor)
    get_reducing_state: abstract (state_descriptor)
    get_state: abstract (state_descriptor)
  KeyedStream:
    (bases): [DataStream]
    count_window: (size, slide=0)
    deduplicate: (period, *, keep='first', late_data=None)
    interval_join: (other)
    max: (position_to_max=0)
    max_by: (position_to_max_by=0)
    min: (position_to_min=0)
    min_by: (position_to_min_by=0)
    reduce: (func)
    sort_by_event_time: (*, late_data=None)
    sum: (position_to_sum=0)
    temporal_join: (versions, *, how='inner', late_data=None)
    top_n: (n, by, *, ascending=False, ttl=None)
    window: (window_assigner)
  Likeness:
    OTHER: '''other'''
    OVERLAPS: '''overlaps'''
    SAME: '''same'''
  ListState:
    (bases): [MergingState]
    (operators): [iter]
    add_all: abstract (values)
    update: abstract (values)
  ListStateDescriptor:
    (bases): [StateDescriptor]
    __init__: (name, elem_type_info)
  ListTypeInfo:
    (bases): [TypeInformation]
    __init__: (element_type)
    attribute: [elem_type]
  ListView:
    (): [get]
    (bases): [DataView, list]
    add: (value)
    add_all: (values)
  LocalTimeTypeInfo:
    (bases): [TypeInformation]
    __init__: (time_type)
  LocalTimeTypeInfo.TimeType:
    LOCAL_DATE: '0'
    LOCAL_DATE_TIME: '2'
    LOCAL_TIME: '1'
  LookupFunction:
    (bases): [Function]
    lookup: abstract (keys)
  MAX_LONG_VALUE: '9223372036854775807'
  MIN_LONG_VALUE: '-9223372036854775808'
  MapBatchesFunction:
    (bases): [Function]
    map_batch: abstract (batch)
  MapFunction:
    (bases): [Function]
    map: abstract (value)
  MapState:
    (): [get_internal_state]
    (bases): [State]
    (operators): [contains, delitem, getitem, iter, setitem]
    abstract (): [is_empty, items, keys, values]
    contains: abstract (key)
    get: abstract (key)
    put: abstract (key, value)
    put_all: abstract (dict_value)
    remove: abstract (key)
  MapStateDescriptor:
    (bases): [StateDescriptor]
    __init__: (name, key_type_info, value_type_info)
  MapTypeInfo:
    (bases): [TypeInformation]
    __init__: (key_type_info, value_type_info)
  MapView:
    (): [is_empty]
    (bases): [DataView, dict]
    contains: (key)
    put: (key, value)
    put_all: (dict_value)
    remove: (key)
  MemorySize:
    (): [get_bytes, get_gibi_bytes, get_kibi_bytes, get_mebi_bytes, get_tebi_bytes]
    (operators): [eq, hash, le, lt]
    __init__: (*, bytes_size)
    attribute: [bytes_size]
    of_mebi_bytes: static (mebi_bytes)
  MemoryStateBackend:
    (): [get_max_state_size, is_using_asynchronous_snapshots]
    (bases): [StateBackend]
    DEFAULT_MAX_STATE_SIZE: '5242880'
    __init__: (checkpoint_path=None, savepoint_path=None, max_state_size=None, using_asynchronous_snapshots=None)
  MergingState:
    (bases): [AppendingState]
  MergingWindowAssigner:
    (bases): [WindowAssigner]
    merge_windows: abstract (windows, callback)
  MergingWindowAssigner.MergeCallback:
    merge: abstract (to_be_merged, merge_result)
  Meter:
    (bases): [Metric]
    abstract (): [get_count]
    mark_event: abstract (value=1)
  Metric: {}
  MetricGroup:
    add_group: abstract (name, extra=None)
    counter: abstract (name)
    distribution: abstract (name)
    gauge: abstract (name, obj)
    meter: abstract (name, time_span_in_seconds=60)
  MySqlSink:
    (bases): [Sink]
    __init__: (url, table, columns=None, *, upsert_key=None, user=None, password=None, rejects_table=None)
    create_writer: (context)
  NO_RETRY_STRATEGY: attribute
  NeverTrigger:
    (bases): [Trigger]
    clear: (window, ctx)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
  NoRetryStrategy:
    (): [get_retry_predicate]
    (bases): [AsyncRetryStrategy]
    can_retry: (current_attempts)
    get_backoff_time_millis: (current_attempts)
  NullByteKeySelector:
    (bases): [KeySelector]
    get_key: (value)
  NumberSequenceSource:
    (bases): [Source]
    __init__: (start, end)
    can_be_sampled: 'True'
    emits_fresh_records: 'True'
    read: (split, position)
  ObjectArrayTypeInfo:
    (bases): [TypeInformation]
    __init__: (element_type)
  OnCheckpointRollingPolicy:
    (bases): [RollingPolicy]
  OneInputStreamOperator:
    (bases): [StreamOperator]
    process_element: abstract (value, ctx)
  OperatorInfo:
    (operators): [eq, hash]
    __init__: (*, id, name, kind, parallelism, max_parallelism, watermark, size, states)
    attribute: [id, kind, max_parallelism, name, parallelism, size, states, watermark]
  OperatorStateStore:
    get_broadcast_state: abstract (state_descriptor)
    get_list_state: abstract (state_descriptor)
    get_union_list_state: abstract (state_descriptor)
  OutputFileConfig:
    (): [get_part_prefix, get_part_suffix]
    __init__: (part_prefix, part_suffix)
    static (): [builder]
  OutputFileConfig.OutputFileConfigBuilder:
    (): [build]
    attribute: [part_prefix, part_suffix]
    with_part_prefix: (prefix)
    with_part_suffix: (suffix)
  OutputTag:
    (operators): [eq, hash]
    __init__: (tag_id, type_info=None)
    attribute: [tag_id, type_info]
  Over:
    order_by: static (order_by)
    partition_by: static (*partition_by)
  OverWindow:
    (operators): [eq, hash]
    alias: (alias)
    following: (following)
    order_by: (order_by)
    preceding: (preceding)
  OverWindowedTable:
    select: (*fields)
  OwnershipError:
    (bases): [HeadraceError]
  Packed:
    attribute: [numbers, timestamps]
    unpacked: (start, stop)
  ParallelSourceFunction:
    (bases): [SourceFunction]
  ParquetBulkWriters:
    for_row_type: static (row_type, hadoop_config=None, utc_timestamp=False)
  ParquetColumnarRowInputFormat:
    (): [get_produced_type]
    (bases): [BulkFormat]
    __init__: (row_type, hadoop_config=None, batch_size=2048, is_utc_timestamp=True, is_case_sensitive=True, *, max_record_size=16777216)
    read: (file, path, position)
  Parsers:
    attribute: [JSON_VALUES]
    cells: abstract (data, row_type, separator, places, width, null=None, quote=None, read_odd=None, decimals=())
    columns: abstract (batch, row_type)
    json_rows: abstract (data, row_type, max_depth, read_odd=None)
    json_values: abstract (data, max_depth, read_odd=None)
    lines: abstract (data)
  Partitioner:
    (bases): [Function]
    partition: abstract (key, num_partitions)
  Pattern:
    (): [allow_combinations, consecutive, get_name, greedy, one_or_more, optional]
    __init__: (_parts, _skip, _within_ms=0, _conditions=())
    begin: static (name, after_match_skip_strategy=None)
    followed_by: (name)
    followed_by_any: (name)
    next: (name)
    not_followed_by: (name)
    not_next: (name)
    or_: (condition)
    subtype: (subtype_class)
    times: (times, to=None)
    times_or_more: (times)
    until: (until_condition)
    where: (condition)
    within: (window_time)
  PatternFlatSelectFunction:
    (bases): [Function]
    flat_select: abstract (pattern)
  PatternFlatTimeoutFunction:
    (bases): [Function]
    timeout: abstract (pattern, timeout_timestamp)
  PatternProcessFunction:
    (bases): [Function]
    process_match: abstract (match, ctx)
  PatternProcessFunction.Context:
    (): [current_processing_time, timestamp]
    __init__: (*args, **kwargs)
  PatternSelectFunction:
    (bases): [Function]
    select: abstract (pattern)
  PatternStream:
    (): [in_event_time, in_processing_time]
    __init__: (stream, pattern)
    flat_select: (function, output_type=None, *, timeout_tag=None, on_timeout=None)
    max_partial_matches: (limit)
    process: (function, output_type=None)
    select: (function, output_type=None, *, timeout_tag=None, on_timeout=None)
    side_output_late_data: (output_tag)
  PatternTimeoutFunction:
    (bases): [Function]
    timeout: abstract (pattern, timeout_timestamp)
  PickledBytesTypeInfo:
    (bases): [TypeInformation]
  PostgresCdcSource:
    (bases): [Source]
    __init__: (url, table, columns=None, *, slot, publication=None, schema=None, user=None, password=None, snapshot=True, skip_truncations=False)
    emits_fresh_records: 'True'
    provides_timestamps: 'True'
    read: (split, position)
  PostgresSink:
    (bases): [Sink]
    __init__: (url, table, columns=None, *, upsert_key=None, schema=None, user=None, password=None, rejects_table=None)
    create_writer: (context)
  PredefinedOptions:
    DEFAULT: '0'
    FLASH_SSD_OPTIMIZED: '3'
    SPINNING_DISK_OPTIMIZED: '1'
    SPINNING_DISK_OPTIMIZED_HIGH_MEM: '2'
  PrimitiveArrayTypeInfo:
    (bases): [TypeInformation]
    __init__: (element_type)
  ProcessAllWindowFunction:
    (bases): [Function]
    clear: (context)
    process: abstract (context, elements)
  ProcessAllWindowFunction.Context:
    abstract (): [global_state, window, window_state]
  ProcessFunction:
    (bases): [Function]
    process_element: abstract (value, ctx)
  ProcessFunction.Context:
    abstract (): [timer_service, timestamp]
  ProcessJoinFunction:
    (bases): [Function]
    process_element: abstract (left, right, ctx)
  ProcessJoinFunction.Context:
    abstract (): [get_left_timestamp, get_right_timestamp, get_timestamp]
  ProcessWindowFunction:
    (bases): [Function]
    clear: (context)
    process: abstract (key, context, elements)
  ProcessWindowFunction.Context:
    abstract (): [current_processing_time, current_watermark, global_state, window, window_state]
  ProcessingTimeSessionWindows:
    (): [is_event_time]
    (bases): [MergingWindowAssigner]
    __init__: (session_gap)
    assign_windows: (element, timestamp, context)
    get_default_trigger: (env)
    merge_windows: (windows, callback)
    with_dynamic_gap: static (extractor)
    with_gap: static (size)
  ProcessingTimeTrigger:
    (bases): [Trigger]
    clear: (window, ctx)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
    static (): [create]
  ProcessingTimeoutTrigger:
    (bases): [Trigger]
    __init__: (nested_trigger, timeout, reset_timer_on_new_record=False, should_clear_on_timeout=True)
    clear: (window, ctx)
    of: static (nested_trigger, timeout, reset_timer_on_new_record=False, should_clear_on_timeout=True)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
  PurgingTrigger:
    (bases): [Trigger]
    __init__: (nested_trigger)
    attribute: [nested_trigger]
    clear: (window, ctx)
    of: static (nested_trigger)
    on_element: (element, timestamp, window, ctx)
    on_event_time: (time, window, ctx)
    on_processing_time: (time, window, ctx)
  ReadOnlyBroadcastState:
    (bases): [State]
    (operators): [contains, getitem, iter]
    abstract (): [is_empty, items, keys, values]
    contains: abstract (key)
    get: abstract (key)
  ReduceFunction:
    (bases): [Function]
    reduce: abstract (value1, value2)
  ReducingState:
    (bases): [MergingState]
  ReducingStateDescriptor:
    (): [get_reduce_function]
    (bases): [StateDescriptor]
    __init__: (name, reduce_function, type_info)
  ResolvedSchema:
    (): [get_column_count, get_column_data_types, get_column_names, get_primary_key_indexes, to_physical_row_data_type]
  RestartStrategies:
    exponential_delay_restart: static (initial_backoff, max_backoff, backoff_multiplier, reset_backoff_threshold, jitter_factor)
    failure_rate_restart: static (failure_rate, failure_interval, delay_interval)
    fixed_delay_restart: static (restart_attempts, delay_between_attempts)
    static (): [fall_back_restart, no_restart]
  RestartStrategies.ExponentialDelayRestartStrategyConfiguration:
    (): [get_backoff_multiplier, get_initial_backoff, get_jitter_factor, get_max_backoff, get_reset_backoff_threshold]
    (bases): [RestartStrategyConfiguration]
    __init__: (initial_backoff, max_backoff, backoff_multiplier, reset_backoff_threshold, jitter_factor)
  RestartStrategies.FailureRateRestartStrategyConfiguration:
    (): [get_delay_between_attempts_interval, get_failure_interval, get_max_failure_rate]
    (bases): [RestartStrategyConfiguration]
    __init__: (max_failure_rate, failure_interval, delay_between_attempts_interval)
  RestartStrategies.FallbackRestartStrategyConfiguration:
    (): [__init__]
    (bases): [RestartStrategyConfiguration]
  RestartStrategies.FixedDelayRestartStrategyConfiguration:
    (): [get_delay_between_attempts_interval, get_restart_attempts]
    (bases): [RestartStrategyConfiguration]
    __init__: (restart_attempts, delay_between_attempts_interval)
  RestartStrategies.NoRestartStrategyConfiguration:
    (): [__init__]
    (bases): [RestartStrategyConfiguration]
  RestartStrategyConfiguration:
    (): [get_description]
    (operators): [eq, hash]
  RestoreError:
    (bases): [HeadraceError]
  ResultKind:
    SUCCESS: '0'
    SUCCESS_WITH_CONTENT: '1'
  RetryPredicate:
    (): [exception_predicate, result_predicate]
    (bases): [AsyncRetryPredicate]
    __init__: (result_predicate, exception_predicate)
  RocksDBStateBackend:
    (): [get_checkpoint_backend, get_number_of_transfering_threads]
    (bases): [EmbeddedRocksDBStateBackend]
    __init__: (checkpoint_data_uri=None, enable_incremental_checkpointing=None, checkpoint_stream_backend=None)
    set_number_of_transfering_threads: (number_of_transfering_threads)
  RollingPolicy:
    (operators): [eq, hash]
    default_rolling_policy: static (part_size=134217728, rollover_interval=60000, inactivity_interval=60000)
    static (): [on_checkpoint_rolling_policy]
  Row:
    (): [get_row_kind]
    (operators): [call, contains, eq, getattr, getitem, hash, iter, len, setitem]
    __init__: (*args, **kwargs)
    as_dict: (recursive=False)
    get_fields_by_names: (names)
    of_kind: static (row_kind, *args, **kwargs)
    set_field_names: (field_names)
    set_row_kind: (row_kind)
  RowDataBulkWriterFactory:
    (): [get_row_type]
    (bases): [BulkWriterFactory]
    __init__: (row_type)
  RowField:
    (operators): [eq, hash]
    __init__: (name, data_type, description=None)
    attribute: [data_type, description, name]
  RowFieldExtractorSchema:
    (bases): [SerializationSchema]
    __init__: (field_index)
  RowKind:
    DELETE: '3'
    INSERT: '0'
    UPDATE_AFTER: '2'
    UPDATE_BEFORE: '1'
  RowTypeInfo:
    (): [get_field_names, get_field_types]
    (bases): [TypeInformation]
    __init__: (field_types, field_names=None)
    get_field_index: (field_name)
  RuntimeContext:
    (bases): [KeyedStateStore]
    abstract (): [get_attempt_number, get_index_of_this_subtask, get_max_number_of_parallel_subtasks,
      get_metrics_group, get_number_of_parallel_subtasks, get_task_name, get_task_name_with_subtasks]
    get_job_parameter: abstract (key, default_value)
  RuntimeExecutionMode:
    AUTOMATIC: '2'
    BATCH: '1'
    STREAMING: '0'
  SavedObject:
    (operators): [eq, hash, setitem]
    append: (item)
    attribute: [class_name, fields]
  Savepoint:
    (): [operators, verify]
    __init__: (path, configuration=None)
    attribute: [checkpoint_id, job_name, path, size, timestamp]
    entries: (operator=None, state=None)
    export: (path, operator=None, state=None)
    lookup: (operator, key)
    states: (operator)
  SavepointWriter:
    __init__: (base=None)
    add_operator: (uid, *, kind='process', max_parallelism=128)
    add_timer: (operator, key, timestamp, domain=EVENT_TIME)
    put: (operator, state, key, value, window=None)
    put_operator_state: (operator, state, contents)
    remove: (operator, key, state=None)
    remove_operator: (operator)
    write: (path, configuration=None)
  ScalarFunction:
    (bases): [UserDefinedFunction]
    eval: abstract (*args)
  Schema:
    static (): [new_builder]
  Schema.Builder:
    (): [__init__, build]
    column: (column_name, data_type)
    column_by_expression: (column_name, expr)
    column_by_metadata: (column_name, data_type, metadata_key=None, is_virtual=False)
    from_fields: (field_names, field_data_types)
    from_resolved_schema: (resolved_schema)
    from_row_data_type: (data_type)
    from_schema: (unresolved_schema)
    primary_key: (*column_names)
    primary_key_named: (constraint_name, *column_names)
    watermark: (column_name, watermark_expr)
  Semantic:
    AT_LEAST_ONCE: '1'
    EXACTLY_ONCE: '0'
    NONE: '2'
  SerializationSchema:
    (): [open]
    serialize: (element)
  Session:
    with_gap: static (gap)
  SessionWindowTimeGapExtractor:
    extract: abstract (element)
  SimpleCondition:
    (bases): [Function]
    filter: abstract (value)
    of: static (function)
  SimpleStringSchema:
    (bases): [SerializationSchema, DeserializationSchema]
    __init__: (charset='UTF-8')
  Sink:
    (): [check, get_delivery_guarantee, get_job_guarantee, get_location, is_job_bounded]
    abort_unfinished: (context)
    attribute: [is_parallel]
    commit: (committable)
    create_writer: abstract (context)
    has_output: (run_id)
  SinkContext:
    (): [get_staging_folder]
    abstract (): [current_processing_time, get_attempt, get_record_type, get_run_id, get_runtime_context,
      get_writer_id]
  SinkFunction:
    (): [finish]
    (bases): [Function]
    invoke: abstract (value, context)
    write_watermark: (watermark)
  SinkFunction.Context:
    abstract (): [current_processing_time, current_watermark, timestamp]
  SinkWriter:
    (): [close, flush, get_encoding, get_flush_interval, snapshot_unfinished]
    prepare_commit: (checkpoint_id, is_last)
    write: abstract (record, timestamp)
    write_columns: (columns)
  Slide:
    over: static (size)
  SlidingEventTimeWindows:
    (): [is_event_time]
    (bases): [WindowAssigner]
    __init__: (size, slide, offset)
    assign_windows: (element, timestamp, context)
    attribute: [offset, size, slide]
    get_default_trigger: (env)
    of: static (size, slide, offset=None)
    starts: (timestamp)
  SlidingProcessingTimeWindows:
    (): [is_event_time]
    (bases): [WindowAssigner]
    __init__: (size, slide, offset)
    assign_windows: (element, timestamp, context)
    attribute: [offset, size, slide]
    get_default_trigger: (env)
    of: static (size, slide, offset=None)
    starts: (timestamp)
  SlotSharingGroup:
    (): [get_cpu_cores, get_external_resources, get_managed_memory, get_name, get_task_heap_memory, get_task_off_heap_memory]
    (operators): [eq, hash]
    builder: static (name)
  SlotSharingGroup.Builder:
    (): [build]
    __init__: (name)
    set_cpu_cores: (cpu_cores)
    set_external_resource: (name, value)
    set_managed_memory: (managed_memory)
    set_managed_memory_mb: (managed_memory_mb)
    set_task_heap_memory: (task_heap_memory)
    set_task_heap_memory_mb: (task_heap_memory_mb)
    set_task_off_heap_memory: (task_off_heap_memory)
    set_task_off_heap_memory_mb: (task_off_heap_memory_mb)
  Source:
    (): [can_grow, can_replay, close, ends_with_its_splits, get_commit_interval, get_discovery_interval,
      get_fingerprint, get_location, get_phases, get_poll_interval, get_produced_type, get_start_settings,
      has_finite_splits, is_bounded]
    add_splits: (positions)
    attribute: [can_be_sampled, emits_fresh_records, needs_script_process, provides_timestamps, reader_context,
      skips_bad_records, splits_in_time_order]
    check_resume: (positions, finished)
    describe_origin: (split, number)
    get_input_parts: (positions)
    get_resume_positions: (positions, finished, added)
    get_share_read: (split, position)
    get_start_positions: (splits, is_first_listing)
    has_backlog: (split)
    list_splits: (parallelism)
    notify_checkpoint_complete: (checkpoint_id, positions)
    open: (runtime_context)
    pause: (split)
    read: abstract (split, position)
    reads_split: (split, position)
    resume: (split)
    use_parsers: (parsers)
    wake: (split=None)
    watch_splits: (prefix, positions, finished)
  SourceFunction:
    (): [cancel]
    (bases): [Function]
    run: abstract (ctx)
  SourceFunction.SourceContext:
    abstract (): [get_checkpoint_lock, mark_as_temporarily_idle]
    collect: abstract (element)
    collect_with_timestamp: abstract (element, timestamp)
    emit_watermark: abstract (mark)
  SourceReaderContext:
    (bases): [tuple]
    __init__: (wake=None, is_checkpointing=False, is_catching_up=False, is_sampling=False)
    attribute: [is_catching_up, is_checkpointing, is_sampling, wake]
  SplitWatcher:
    abstract (): [poll]
    attribute: [positions]
    size_of: abstract (split)
  SqlDialect:
    DEFAULT: '0'
    HIVE: '1'
  SqlError:
    (bases): [InvalidJobError]
  SqlTimeTypeInfo:
    (bases): [TypeInformation]
    static (): [DATE, TIME, TIMESTAMP]
  Stamped:
    (bases): [tuple]
    __init__: (records, timestamps)
    attribute: [records, timestamps]
  StandardInputSource:
    (bases): [Source]
    __init__: (*, live=False, max_line_bytes=16777216)
    emits_fresh_records: 'True'
    needs_script_process: 'True'
    read: (split, position)
  State:
    abstract (): [clear]
  StateBackend: {}
  StateDescriptor:
    (): [get_name]
    __init__: (name, type_info)
    attribute: [name, ttl_config, type_info]
    enable_time_to_live: (ttl_config)
  StateInfo:
    (operators): [eq, hash]
    __init__: (*, name, kind, entries, size, key_type=None, namespace=None, value_type='opaque', ttl_ms=None, settings=...)
    attribute: [entries, key_type, kind, name, namespace, settings, size, ttl_ms, value_type]
  StateTtlConfig:
    (): [get_cleanup_strategies, get_state_visibility, get_ttl, get_ttl_time_characteristic, get_update_type,
      is_enabled]
    __init__: (update_type, state_visibility, ttl_time_characteristic, ttl, cleanup_strategies)
    new_builder: static (ttl)
  StateTtlConfig.Builder:
    (): [build, cleanup_full_snapshot, disable_cleanup_in_background, never_return_expired, return_expired_if_not_cleaned_up,
      update_ttl_on_create_and_write, update_ttl_on_read_and_write, use_processing_time]
    __init__: (ttl)
    cleanup_in_rocksdb_compact_filter: (query_time_after_num_entries, periodic_compaction_time=None)
    cleanup_incrementally: (cleanup_size, run_cleanup_for_every_record)
    set_state_visibility: (state_visibility)
    set_ttl: (ttl)
    set_ttl_time_characteristic: (ttl_time_characteristic)
    set_update_type: (update_type)
  StateTtlConfig.CleanupStrategies:
    (): [get_incremental_cleanup_strategy, get_rocksdb_compact_filter_cleanup_strategy, in_full_snapshot,
      is_cleanup_in_background]
    __init__: (strategies, is_cleanup_in_background)
    attribute: [EMPTY_STRATEGY]
  StateTtlConfig.CleanupStrategies.CleanupStrategy: {}
  StateTtlConfig.CleanupStrategies.EmptyCleanupStrategy:
    (bases): [StateTtlConfig.CleanupStrategies.CleanupStrategy]
  StateTtlConfig.CleanupStrategies.IncrementalCleanupStrategy:
    (): [get_cleanup_size, run_cleanup_for_every_record]
    (bases): [StateTtlConfig.CleanupStrategies.CleanupStrategy]
    __init__: (cleanup_size, run_cleanup_for_every_record)
  StateTtlConfig.CleanupStrategies.RocksdbCompactFilterCleanupStrategy:
    (): [get_periodic_compaction_time, get_query_time_after_num_entries]
    (bases): [StateTtlConfig.CleanupStrategies.CleanupStrategy]
    __init__: (query_time_after_num_entries, periodic_compaction_time=None)
  StateTtlConfig.CleanupStrategies.Strategies:
    FULL_STATE_SCAN_SNAPSHOT: '0'
    INCREMENTAL_CLEANUP: '1'
    ROCKSDB_COMPACTION_FILTER: '2'
  StateTtlConfig.StateVisibility:
    NeverReturnExpired: '1'
    ReturnExpiredIfNotCleanedUp: '0'
  StateTtlConfig.TtlTimeCharacteristic:
    ProcessingTime: '0'
  StateTtlConfig.UpdateType:
    Disabled: '0'
    OnCreateAndWrite: '1'
    OnReadAndWrite: '2'
  StatementSet:
    (): [attach_as_datastream]
    (bases): [TablePipeline]
    add: (table_pipeline)
    add_insert: (target_path_or_descriptor, table, overwrite=False)
    add_insert_sql: (stmt)
  StreamExecutionEnvironment:
    (): [close, disable_operator_chaining, get_buffer_timeout, get_checkpoint_config, get_checkpoint_interval,
      get_checkpointing_consistency_mode, get_checkpointing_mode, get_config, get_default_local_parallelism,
      get_default_savepoint_directory, get_execution_plan, get_max_parallelism, get_parallelism, get_restart_strategy,
      get_state_backend, get_stream_time_characteristic, is_chaining_enabled, is_chaining_of_operators_with_different_max_parallelism_enabled,
      is_changelog_state_backend_enabled, is_force_unaligned_checkpoints, is_unaligned_checkpoints_enabled]
    add_classpaths: (*classpaths)
    add_default_kryo_serializer: (type_class_name, serializer_class_name)
    add_jars: (*jars_path)
    add_python_archive: (archive_path, target_dir=None)
    add_python_file: (file_path)
    add_source: (source_func, source_name='Custom Source', type_info=None)
    configure: (configuration)
    create_input: (input_format, type_info=None)
    enable_changelog_state_backend: (enabled)
    enable_checkpointing: (interval, mode=None)
    execute: (job_name=None)
    execute_async: (job_name=None)
    from_collection: (collection, type_info=None)
    from_source: (source, watermark_strategy, source_name, type_info=None)
    get_execution_environment: static (configuration=None)
    read_text_file: (file_path, charset_name='UTF-8')
    register_cached_file: (file_path, name, executable=False)
    register_slot_sharing_group: (slot_sharing_group)
    register_state_migration: (old_class, function)
    register_type: (type_class_name)
    register_type_with_kryo_serializer: (type_class_name, serializer_class_name)
    set_buffer_timeout: (timeout_millis)
    set_default_local_parallelism: (parallelism)
    set_default_savepoint_directory: (directory)
    set_max_parallelism: (max_parallelism)
    set_parallelism: (parallelism)
    set_python_executable: (python_exec)
    set_python_requirements: (requirements_file_path, requirements_cache_dir=None)
    set_restart_strategy: (restart_strategy_configuration)
    set_runtime_mode: (execution_mode)
    set_state_backend: (state_backend)
    set_stream_time_characteristic: (characteristic)
  StreamFormat:
    abstract (): [get_produced_type]
    read: abstract (file, path, position)
    text_line_format: static (charset_name='UTF-8', *, max_line_length=16777216)
  StreamOperator:
    (): [close, dispose, get_runtime_context, open]
    __init__: (function=None)
    attribute: [function]
    initialize_state: (context)
    notify_checkpoint_aborted: (checkpoint_id)
    notify_checkpoint_complete: (checkpoint_id)
    on_timer: (timestamp, ctx)
    process_watermark: (watermark)
    setup: (runtime_context)
    snapshot_state: (context)
  StreamRecord:
    (operators): [eq, hash]
    __init__: (value, timestamp)
    attribute: [timestamp, value]
  StreamTableEnvironment:
    (bases): [TableEnvironment]
    create: static (stream_execution_environment=None, environment_settings=None)
    from_changelog_stream: (data_stream, schema=None, changelog_mode=None)
    from_data_stream: (data_stream, *fields_or_schema)
    to_append_stream: (table, type_info)
    to_changelog_stream: (table, target_schema=None, changelog_mode=None)
    to_data_stream: (table)
    to_retract_stream: (table, type_info)
  Table:
    (): [distinct, execute, get_resolved_schema, get_schema, print_schema, to_pandas]
    (operators): [getattr]
    add_columns: (*fields)
    add_or_replace_columns: (*fields)
    aggregate: (func)
    alias: (field, *fields)
    drop_columns: (*fields)
    execute_insert: (table_path_or_descriptor, overwrite=False)
    explain: (*extra_details)
    fetch: (fetch)
    filter: (predicate)
    flat_aggregate: (func)
    flat_map: (func)
    full_outer_join: (right, join_predicate)
    group_by: (*fields)
    insert_into: (table_path_or_descriptor, overwrite=False)
    intersect: (right)
    intersect_all: (right)
    join: (right, join_predicate=None)
    join_lateral: (table_function_call, join_predicate=None)
    left_outer_join: (right, join_predicate=None)
    left_outer_join_lateral: (table_function_call, join_predicate=None)
    limit: (fetch, offset=0)
    map: (func)
    minus: (right)
    minus_all: (right)
    offset: (offset)
    order_by: (*fields)
    over_window: (*over_windows)
    print_explain: (*extra_details)
    rename_columns: (*fields)
    right_outer_join: (right, join_predicate)
    select: (*fields)
    union: (right)
    union_all: (right)
    where: (predicate)
    window: (window)
  TableAggregateFunction:
    (): [get_accumulator_type, get_result_type]
    (bases): [UserDefinedFunction]
    abstract (): [create_accumulator]
    accumulate: abstract (accumulator, *args)
    emit_value: abstract (accumulator)
    merge: (accumulator, accumulators)
    retract: (accumulator, *args)
  TableConfig:
    (): [__init__, get_configuration, get_idle_state_retention, get_local_timezone, get_python_executable,
      get_sql_dialect, to_map]
    add_configuration: (configuration)
    get: (key, default_value)
    set: (key, value)
    set_idle_state_retention: (duration)
    set_local_timezone: (timezone_id)
    set_python_executable: (python_exec)
    set_sql_dialect: (sql_dialect)
    static (): [get_default]
  TableDescriptor:
    (): [get_options, get_partition_keys, get_schema]
    for_connector: static (connector)
  TableDescriptor.Builder:
    (): [__init__, build]
    comment: (comment)
    format: (format, format_option=None)
    option: (key, value)
    partitioned_by: (*partition_keys)
    schema: (schema)
  TableEnvironment:
    (): [create_statement_set, get_config, get_current_catalog, get_current_database, list_catalogs, list_databases,
      list_functions, list_tables, list_temporary_tables, list_temporary_views, list_user_defined_functions,
      list_views]
    add_python_file: (file_path)
    create: static (environment_settings)
    create_java_function: (path, function_class_name)
    create_java_temporary_function: (path, function_class_name)
    create_java_temporary_system_function: (path, function_class_name)
    create_table: (path, descriptor, ignoreIfExists=False)
    create_temporary_function: (path, function)
    create_temporary_system_function: (name, function)
    create_temporary_table: (path, descriptor, ignoreIfExists=False)
    create_temporary_view: (view_path, table_or_data_stream, *fields_or_schema)
    create_view: (view_path, table, ignore_if_exists=False)
    drop_function: (path)
    drop_table: (table_path, ignore_if_not_exists=True)
    drop_temporary_function: (path)
    drop_temporary_system_function: (path)
    drop_temporary_table: (table_path)
    drop_temporary_view: (view_path)
    drop_view: (view_path, ignore_if_not_exists=True)
    execute_sql: (stmt)
    explain_sql: (stmt, *extra_details)
    from_descriptor: (descriptor)
    from_elements: (elements, schema=None, verify_schema=True)
    from_pandas: (pdf, schema=None, splits_num=1)
    from_path: (path)
    sql_query: (query)
    use_catalog: (catalog_name)
    use_database: (database_name)
  TableFunction:
    (bases): [UserDefinedFunction]
    eval: abstract (*args)
  TablePipeline:
    (): [execute]
    explain: (*extra_details)
    print_explain: (*extra_details)
  TableResult:
    (): [collect, get_job_client, get_resolved_schema, get_result_kind, get_table_schema, print]
    wait: (timeout_ms=None)
  TableSchema:
    (): [get_field_count, get_field_data_types, get_field_names, to_row_data_type]
    __init__: (field_names, data_types)
    get_field_data_type: (field)
    get_field_name: (field_index)
  Time:
    (): [to_milliseconds]
    (operators): [eq, hash]
    __init__: (milliseconds)
    days: static (days)
    hours: static (hours)
    milliseconds: static (milliseconds)
    minutes: static (minutes)
    seconds: static (seconds)
  TimeCharacteristic:
    EventTime: '2'
    IngestionTime: '1'
    ProcessingTime: '0'
  TimeDomain:
    EVENT_TIME: '0'
    PROCESSING_TIME: '1'
  TimeEvictor:
    (bases): [Evictor]
    __init__: (window_size, do_evict_after=False)
    evict_after: (elements, size, window, ctx)
    evict_before: (elements, size, window, ctx)
    of: static (window_size, do_evict_after=False)
  TimeIntervalUnit:
    DAY: '5'
    HOUR: '6'
    MINUTE: '7'
    MONTH: '3'
    QUARTER: '2'
    SECOND: '8'
    WEEK: '4'
    YEAR: '1'
  TimePointUnit:
    DAY: '3'
    HOUR: '4'
    MICROSECOND: '10'
    MILLISECOND: '9'
    MINUTE: '5'
    MONTH: '2'
    QUARTER: '7'
    SECOND: '6'
    WEEK: '8'
    YEAR: '1'
  TimeTypeInfo:
    (bases): [TypeInformation]
  TimeWindow:
    (): [max_timestamp]
    (bases): [Window]
    (operators): [eq, hash, le, lt]
    __init__: (start, end)
    attribute: [end, start]
    cover: (other)
    get_window_start_with_offset: static (timestamp, offset, window_size)
    intersects: (other)
    merge_windows: static (windows, callback)
  TimeWindowSerializer:
    (bases): [TypeSerializer]
    deserialize: (stream)
    serialize: (element, stream)
  TimedOutPartialMatchHandler:
    process_timed_out_match: abstract (match, ctx)
  TimerService:
    abstract (): [current_processing_time, current_watermark]
    delete_event_time_timer: (timestamp)
    delete_processing_time_timer: (timestamp)
    register_event_time_timer: abstract (timestamp)
    register_processing_time_timer: abstract (timestamp)
  TimestampAssigner:
    extract_timestamp: abstract (value, record_timestamp)
  TimestampTypeInfo:
    (bases): [TypeInformation]
  TimestampedValue:
    (): [get_timestamp, get_value, has_timestamp]
    (operators): [eq]
    __init__: (value, timestamp=None)
    attribute: [timestamp, value]
  Trigger:
    (): [can_merge]
    clear: abstract (window, ctx)
    on_element: abstract (element, timestamp, window, ctx)
    on_event_time: abstract (time, window, ctx)
    on_merge: (window, ctx)
    on_processing_time: abstract (time, window, ctx)
  Trigger.OnMergeContext:
    (bases): [Trigger.TriggerContext]
    merge_partitioned_state: abstract (state_descriptor)
  Trigger.TriggerContext:
    abstract (): [get_current_processing_time, get_current_watermark, get_metric_group]
    delete_event_time_timer: abstract (time)
    delete_processing_time_timer: abstract (time)
    get_partitioned_state: abstract (state_descriptor)
    register_event_time_timer: abstract (time)
    register_processing_time_timer: abstract (time)
  TriggerResult:
    (): [is_fire, is_purge]
    CONTINUE: (False, False)
    FIRE: (True, False)
    FIRE_AND_PURGE: (True, True)
    PURGE: (False, True)
  Tumble:
    over: static (size)
  TumblingEventTimeWindows:
    (): [is_event_time]
    (bases): [WindowAssigner]
    __init__: (size, offset)
    assign_windows: (element, timestamp, context)
    attribute: [offset, size, slide]
    get_default_trigger: (env)
    of: static (size, offset=None)
    starts: (timestamp)
  TumblingProcessingTimeWindows:
    (): [is_event_time]
    (bases): [WindowAssigner]
    __init__: (size, offset)
    assign_windows: (element, timestamp, context)
    attribute: [offset, size, slide]
    get_default_trigger: (env)
    of: static (size, offset=None)
    starts: (timestamp)
  TupleTypeInfo:
    (): [get_field_types]
    (bases): [TypeInformation]
    __init__: (field_types)
  TwoInputStreamOperator:
    (bases): [StreamOperator]
    process_element1: abstract (value, ctx)
    process_element2: abstract (value, ctx)
  TypeInformation:
    (operators): [eq, hash]
  TypeSerializer:
    (operators): [eq, hash]
    deserialize: abstract (stream)
    serialize: abstract (element, stream)
  TypedJson:
    (bases): [DeserializationSchema]
    __init__: (record_class, *, max_record_size=16777216)
    read: (file, path, position)
  Types:
    BASIC_ARRAY: static (element_type)
    LIST: static (element_type_info)
    MAP: static (key_type_info, value_type_info)
    OBJECT_ARRAY: static (element_type)
    PRIMITIVE_ARRAY: static (element_type)
    ROW: static (field_types)
    ROW_NAMED: static (field_names, field_types)
    TUPLE: static (field_types)
    static (): [BIG_DEC, BIG_INT, BOOLEAN, BYTE, CHAR, DOUBLE, FLOAT, INSTANT, INT, LONG, PICKLED_BYTE_ARRAY,
      SHORT, SQL_DATE, SQL_TIME, SQL_TIMESTAMP, STRING]
  UNBOUNDED_RANGE: attribute
  UNBOUNDED_ROW: attribute
  UnsupportedError:
    (bases): [HeadraceError, NotImplementedError]
  UnsupportedSqlError:
    (bases): [SqlError, UnsupportedError]
  UserDefinedFunction:
    (): [close, is_deterministic]
    open: (function_context)
  UserDefinedFunctionWrapper:
    (operators): [call]
    alias: (*alias_names)
  ValueState:
    (bases): [State]
    abstract (): [value]
    update: abstract (value)
  ValueStateDescriptor:
    (bases): [StateDescriptor]
    __init__: (name, value_type_info)
  VersionedInput:
    (): [fingerprint]
    (bases): [InputPart]
    (operators): [eq]
    __init__: (key, name, version)
    attribute: [version]
  Watermark:
    (): [get_timestamp]
    (operators): [eq, hash]
    __init__: (timestamp)
    attribute: [timestamp]
  WatermarkGenerator:
    on_event: abstract (event, event_timestamp, output)
    on_periodic_emit: (output)
  WatermarkOutput:
    abstract (): [mark_active, mark_idle]
    emit_watermark: abstract (watermark)
  WatermarkStrategy:
    (operators): [eq, hash]
    for_bounded_out_of_orderness: static (max_out_of_orderness)
    for_generator: static (generator_supplier)
    static (): [for_monotonous_timestamps, no_watermarks]
    with_idleness: (idle_timeout)
    with_timestamp_assigner: (timestamp_assigner)
    with_watermark_alignment: (watermark_group, max_allowed_watermark_drift, update_interval=None)
  Window:
    abstract (): [max_timestamp]
  WindowAssigner:
    (): [get_window_serializer]
    abstract (): [is_event_time]
    assign_windows: abstract (element, timestamp, context)
    get_default_trigger: abstract (env)
  WindowAssigner.WindowAssignerContext:
    abstract (): [get_current_processing_time, get_runtime_context]
  WindowFunction:
    (bases): [Function]
    apply: abstract (key, window, inputs)
  WindowGroupedTable:
    (bases): [GroupedTable]
  WindowedStream:
    (): [get_execution_environment, get_input_type]
    aggregate: (aggregate_function, window_function=None, accumulator_type=None, output_type=None)
    allowed_lateness: (time_ms)
    apply: (window_function, output_type=None)
    evictor: (evictor)
    process: (process_window_function, output_type=None)
    reduce: (reduce_function, window_function=None, output_type=None)
    side_output_late_data: (output_tag)
    top_n: (n, by, window_function=None, *, ascending=False)
    trigger: (trigger)
  alias_pyflink: ()
  and_: (*args)
  array: (*args)
  assert_survives_crashes: (build, *, crashes=3, seed=0, configuration=None)
  atan2: (*args)
  call: (f, *args)
  call_sql: (sql_expression)
  coalesce: (*args)
  col: (name)
  concat: (*args)
  concat_ws: (*args)
  convert_tz: (*args)
  current_database: (*args)
  current_date: (*args)
  current_time: (*args)
  current_timestamp: (*args)
  current_watermark: (*args)
  date_format: (*args)
  e: (*args)
  empty_result_predicate: (result)
  exception_type_predicate: (error, expected_error_type)
  from_unixtime: (*args)
  has_exception_predicate: (error)
  if_then_else: (*args)
  in_branch: (branch, value)
  json_array: (on_null=ABSENT, *args)
  json_array_agg: (on_null, item_expr)
  json_object: (on_null=NULL, *args)
  json_object_agg: (on_null, key_expr, value_expr)
  json_string: (*args)
  lag: (*args)
  lead: (*args)
  list_savepoints: (path, configuration=None)
  lit: (v, data_type=None)
  local_time: (*args)
  local_timestamp: (*args)
  log: (v, base=None)
  main: (arguments=None)
  map_: (*args)
  map_from_arrays: (*args)
  negative: (*args)
  not_: (*args)
  null_of: (data_type)
  numbered: (records, numbers)
  or_: (*args)
  pi: (*args)
  rand: (*args)
  rand_integer: (*args)
  range_: (start, end)
  row: (*args)
  row_interval: (rows)
  source_watermark: (*args)
  table.AggregateFunction:
    (): [get_accumulator_type, get_result_type]
    (bases): [UserDefinedFunction]
    abstract (): [create_accumulator]
    accumulate: abstract (accumulator, *args)
    get_value: abstract (accumulator)
    merge: (accumulator, accumulators)
    retract: (accumulator, *args)
  table.CloseableIterator:
    (): [close, next]
    (operators): [enter, exit, iter, next]
  temporal_overlaps: (*args)
  timestamp_diff: (*args)
  to_date: (*args)
  to_timestamp: (*args)
  to_timestamp_ltz: (*args)
  udaf: (f=None, input_types=None, result_type=None, accumulator_type=None, deterministic=None, name=None, func_type='general')
  udf: (f=None, input_types=None, result_type=None, deterministic=None, name=None, func_type='general')
  udtaf: (f=None, input_types=None, result_type=None, accumulator_type=None, deterministic=None, name=None, func_type='general')
  udtf: (f=None, input_types=None, result_types=None, deterministic=None, name=None)
  unix_timestamp: (*args)
  uuid: (*args)
  with_all_columns: ()
  with_columns: (head, *tails)
  without_columns: (head, *tails)
modules:
  headrace: [__version__, alias_pyflink]
  headrace.cep: [AfterMatchSkipStrategy, CEP, IterativeCondition, Pattern, PatternFlatSelectFunction,
    PatternFlatTimeoutFunction, PatternProcessFunction, PatternSelectFunction, PatternStream, PatternTimeoutFunction,
    SimpleCondition, TimedOutPartialMatchHandler]
  headrace.cli: [main]
  headrace.common: [AssignerWithPeriodicWatermarksWrapper, AvroRowDeserializationSchema, AvroRowSerializationSchema,
    ByteArraySchema, CompletableFuture, ConfigOption, ConfigOptions, Configuration, CsvRowDeserializationSchema,
    CsvRowSerializationSchema, DeserializationSchema, Duration, Encoder, ExecutionConfig, ExecutionMode,
    InputDependencyConstraint, Instant, JobClient, JobExecutionResult, JobID, JobStatus, JsonRowDeserializationSchema,
    JsonRowSerializationSchema, RestartStrategies, RestartStrategyConfiguration, Row, RowKind, SerializationSchema,
    SimpleStringSchema, Time, TypeInformation, TypeSerializer, Types, WatermarkStrategy]
  headrace.common.completable_future: [CompletableFuture]
  headrace.common.config_options: [ConfigOption, ConfigOptions]
  headrace.common.configuration: [Configuration]
  headrace.common.constants: [MAX_LONG_VALUE, MIN_LONG_VALUE]
  headrace.common.execution_config: [ExecutionConfig]
  headrace.common.execution_mode: [ExecutionMode]
  headrace.common.input_dependency_constraint: [InputDependencyConstraint]
  headrace.common.io: [InputFormat]
  headrace.common.job_client: [JobClient]
  headrace.common.job_execution_result: [JobExecutionResult]
  headrace.common.job_id: [JobID]
  headrace.common.job_status: [JobStatus]
  headrace.common.restart_strategy: [RestartStrategies, RestartStrategyConfiguration]
  headrace.common.serialization: [AvroRowDeserializationSchema, AvroRowSerializationSchema, BulkWriterFactory,
    ByteArraySchema, CsvRowDeserializationSchema, CsvRowSerializationSchema, DeserializationSchema, Encoder,
    JsonRowDeserializationSchema, JsonRowSerializationSchema, RowDataBulkWriterFactory, RowFieldExtractorSchema,
    SerializationSchema, SimpleStringSchema]
  headrace.common.serializer: [TypeSerializer]
  headrace.common.time: [Duration, Instant, Time]
  headrace.common.typeinfo: [BasicArrayTypeInfo, BasicType, BasicTypeInfo, DateTypeInfo, ExternalTypeInfo,
    InstantTypeInfo, ListTypeInfo, LocalTimeTypeInfo, MapTypeInfo, ObjectArrayTypeInfo, PickledBytesTypeInfo,
    PrimitiveArrayTypeInfo, RowTypeInfo, SqlTimeTypeInfo, TimeTypeInfo, TimestampTypeInfo, TupleTypeInfo,
    TypeInformation, Types]
  headrace.common.types: [Row, RowKind]
  headrace.common.utils: []
  headrace.common.watermark_strategy: [AssignerWithPeriodicWatermarksWrapper, Duration, TimestampAssigner,
    Watermark, WatermarkGenerator, WatermarkOutput, WatermarkStrategy]
  headrace.datastream: [AggregateFunction, AsyncDataStream, AsyncFunction, AsyncRetryPredicate, AsyncRetryStrategy,
    BroadcastConnectedStream, BroadcastProcessFunction, BroadcastStream, CheckpointConfig, CheckpointListener,
    CheckpointStorage, CheckpointedFunction, CheckpointingMode, CoFlatMapFunction, CoGroupFunction, CoMapFunction,
    CoProcessFunction, ConnectedStreams, CountWindow, CustomCheckpointStorage, CustomStateBackend, DataStream,
    DataStreamSink, EmbeddedRocksDBStateBackend, ExternalizedCheckpointCleanup, ExternalizedCheckpointRetention,
    FileSystemCheckpointStorage, FilterFunction, FlatJoinFunction, FlatMapFunction, FsStateBackend, GlobalWindow,
    HashMapStateBackend, JobManagerCheckpointStorage, JoinFunction, KeySelector, KeyedBroadcastProcessFunction,
    KeyedCoProcessFunction, KeyedProcessFunction, KeyedStream, LookupFunction, MapBatchesFunction, MapFunction,
    MemorySize, MemoryStateBackend, MergingWindowAssigner, OutputTag, ParallelSourceFunction, Partitioner,
    PredefinedOptions, ProcessFunction, ProcessJoinFunction, ProcessWindowFunction, ReduceFunction, RocksDBStateBackend,
    RuntimeContext, RuntimeExecutionMode, SinkFunction, SlotSharingGroup, SourceFunction, StateBackend,
    StreamExecutionEnvironment, TimeCharacteristic, TimeDomain, TimeWindow, TimerService, Trigger, TriggerResult,
    Window, WindowAssigner, WindowFunction, WindowedStream]
  headrace.datastream.async_data_stream: [AsyncDataStream]
  headrace.datastream.async_retry_predicates: [empty_result_predicate, exception_type_predicate, has_exception_predicate]
  headrace.datastream.async_retry_strategies: [AsyncRetryPredicate, AsyncRetryStrategy, ExponentialBackoffDelayRetryStrategy,
    FixedDelayRetryStrategy, NO_RETRY_STRATEGY, NoRetryStrategy, RetryPredicate]
  headrace.datastream.checkpoint_config: [CheckpointConfig, ExternalizedCheckpointCleanup]
  headrace.datastream.checkpoint_storage: [CheckpointStorage, CustomCheckpointStorage, FileSystemCheckpointStorage,
    JobManagerCheckpointStorage]
  headrace.datastream.checkpointing_mode: [CheckpointingMode]
  headrace.datastream.connectors: [BucketAssigner, DeliveryGuarantee, DynamicKafkaSource, DynamicKafkaSourceBuilder,
    FileEnumeratorProvider, FileSink, FileSource, FileSourceBuilder, FileSplitAssignerProvider, FlinkKafkaConsumer,
    FlinkKafkaProducer, JdbcConnectionOptions, JdbcExecutionOptions, JdbcSink, KafkaMetadataService, KafkaRecordDeserializationSchema,
    KafkaSource, KafkaStreamSetSubscriber, KafkaStreamSubscriber, NumberSequenceSource, OutputFileConfig,
    PulsarSource, PulsarSourceBuilder, RMQConnectionConfig, RMQSink, RMQSource, RollingPolicy, Semantic,
    SingleClusterTopicMetadataService, Sink, Source, StartCursor, StopCursor, StreamFormat, StreamPatternSubscriber,
    StreamingFileSink]
  headrace.datastream.connectors.base: [BadRecord, Column, DeliveryGuarantee, Encoding, Followed, InputPart,
    InputRange, Likeness, Packed, Parsers, Sink, SinkContext, SinkWriter, Source, SourceReaderContext,
    SplitWatcher, Stamped, VersionedInput, numbered]
  headrace.datastream.connectors.cassandra: [CassandraCommitter, CassandraFailureHandler, CassandraSink,
    ClusterBuilder, ConsistencyLevel, MapperOptions]
  headrace.datastream.connectors.database_lookup: [DatabaseLookup]
  headrace.datastream.connectors.datagen: [DataGeneratorSource]
  headrace.datastream.connectors.dynamic_kafka: [DynamicKafkaSource, DynamicKafkaSourceBuilder, KafkaMetadataService,
    KafkaRecordDeserializationSchema, KafkaStreamSetSubscriber, KafkaStreamSubscriber, SingleClusterTopicMetadataService,
    StreamPatternSubscriber]
  headrace.datastream.connectors.elasticsearch: [Elasticsearch6SinkBuilder, Elasticsearch7SinkBuilder,
    ElasticsearchEmitter, ElasticsearchSink, ElasticsearchSinkBuilderBase, FlushBackoffType]
  headrace.datastream.connectors.file_system: [BucketAssigner, BulkFormat, DefaultRollingPolicy, Duration,
    Encoder, FileCompactStrategy, FileCompactor, FileEnumeratorProvider, FileSink, FileSource, FileSourceBuilder,
    FileSplitAssignerProvider, OnCheckpointRollingPolicy, OutputFileConfig, RollingPolicy, SinkFunction,
    StreamFormat, StreamingFileSink]
  headrace.datastream.connectors.hybrid_source: [HybridSource, HybridSourceBuilder]
  headrace.datastream.connectors.iceberg: [IcebergSink]
  headrace.datastream.connectors.jdbc: [JdbcConnectionOptions, JdbcExecutionOptions, JdbcSink]
  headrace.datastream.connectors.kafka: [DeliveryGuarantee, FlinkKafkaConsumer, FlinkKafkaConsumerBase,
    FlinkKafkaProducer, FlinkKafkaProducerBase, KafkaOffsetResetStrategy, KafkaOffsetsInitializer, KafkaRecord,
    KafkaRecordDeserializationSchema, KafkaRecordSerializationSchema, KafkaRecordSerializationSchemaBuilder,
    KafkaSink, KafkaSinkBuilder, KafkaSource, KafkaSourceBuilder, KafkaTopicPartition, KafkaTopicSelector,
    Semantic]
  headrace.datastream.connectors.kinesis: [FlinkKinesisConsumer, KinesisDeserializationSchema, KinesisFirehoseSink,
    KinesisFirehoseSinkBuilder, KinesisShardAssigner, KinesisStreamsSink, KinesisStreamsSinkBuilder, PartitionKeyGenerator,
    WatermarkTracker]
  headrace.datastream.connectors.mysql: [MySqlSink]
  headrace.datastream.connectors.number_seq: [NumberSequenceSource]
  headrace.datastream.connectors.postgres: [PostgresSink]
  headrace.datastream.connectors.postgres_cdc: [PostgresCdcSource]
  headrace.datastream.connectors.pulsar: [MessageDelayer, PulsarSink, PulsarSinkBuilder, PulsarSource,
    PulsarSourceBuilder, RangeGenerator, StartCursor, StopCursor, TopicRoutingMode]
  headrace.datastream.connectors.rabbitmq: [RMQConnectionConfig, RMQSink, RMQSource]
  headrace.datastream.connectors.standard_input: [StandardInputSource]
  headrace.datastream.data_stream: [AggregateFunction, AggregatingStateDescriptor, AllWindowedStream,
    BroadcastConnectedStream, BroadcastProcessFunction, BroadcastStream, CloseableIterator, CoFlatMapFunction,
    CoGroupedStreams, CoMapFunction, CoProcessFunction, ConnectedStreams, DataStream, DataStreamSink,
    ExecutionConfig, FilterFunction, FlatMapFunction, IntervalJoin, JoinedStreams, KeySelector, KeyedBroadcastProcessFunction,
    KeyedCoProcessFunction, KeyedProcessFunction, KeyedStream, ListStateDescriptor, MapFunction, MapStateDescriptor,
    MergingWindowAssigner, OutputTag, Partitioner, ProcessFunction, ProcessWindowFunction, ReduceFunction,
    ReducingState, ReducingStateDescriptor, Row, RuntimeContext, SinkFunction, SlotSharingGroup, StateDescriptor,
    Trigger, TypeInformation, Types, WatermarkStrategy, WindowAssigner, WindowFunction, WindowedStream]
  headrace.datastream.execution_mode: [RuntimeExecutionMode]
  headrace.datastream.externalized_checkpoint_retention: [ExternalizedCheckpointRetention]
  headrace.datastream.formats: []
  headrace.datastream.formats.avro: [AvroBulkWriters, AvroFileFormat, AvroInputFormat, AvroRowDeserializationSchema,
    AvroRowSerializationSchema, AvroSchema, ConfluentRegistryAvroDeserializationSchema, ConfluentRegistryAvroSerializationSchema,
    GenericRecordAvroTypeInfo, in_branch]
  headrace.datastream.formats.csv: [CsvBulkWriters, CsvReaderFormat, CsvRowDeserializationSchema, CsvRowSerializationSchema,
    CsvSchema, CsvSchemaBuilder]
  headrace.datastream.formats.debezium: [DebeziumJsonDeserializationSchema]
  headrace.datastream.formats.json: [JsonBulkWriters, JsonLinesFormat, JsonRowDeserializationSchema, JsonRowSerializationSchema]
  headrace.datastream.formats.orc: [OrcBulkWriters]
  headrace.datastream.formats.parquet: [AvroParquetReaders, AvroParquetWriters, ParquetBulkWriters, ParquetColumnarRowInputFormat]
  headrace.datastream.formats.typed_json: [TypedJson]
  headrace.datastream.functions: [AggregateFunction, AggregatingState, AggregatingStateDescriptor, AllWindowFunction,
    AsyncFunction, AsyncRetryPredicate, AsyncRetryStrategy, BaseBroadcastProcessFunction, BroadcastProcessFunction,
    BroadcastState, CheckpointListener, CheckpointedFunction, CoFlatMapFunction, CoGroupFunction, CoMapFunction,
    CoProcessFunction, FilterFunction, FlatJoinFunction, FlatMapFunction, Function, FunctionInitializationContext,
    FunctionSnapshotContext, JoinFunction, KeySelector, KeyedBroadcastProcessFunction, KeyedCoProcessFunction,
    KeyedProcessFunction, KeyedStateStore, ListState, ListStateDescriptor, LookupFunction, MapBatchesFunction,
    MapFunction, MapState, MapStateDescriptor, NullByteKeySelector, ParallelSourceFunction, Partitioner,
    ProcessAllWindowFunction, ProcessFunction, ProcessJoinFunction, ProcessWindowFunction, ReadOnlyBroadcastState,
    ReduceFunction, ReducingState, ReducingStateDescriptor, RuntimeContext, SinkFunction, SourceFunction,
    TimeDomain, TimerService, ValueState, ValueStateDescriptor, WindowFunction]
  headrace.datastream.operators: [OneInputStreamOperator, StreamOperator, StreamRecord, TwoInputStreamOperator]
  headrace.datastream.output_tag: [OutputTag, TypeInformation, Types]
  headrace.datastream.slot_sharing_group: [MemorySize, SlotSharingGroup]
  headrace.datastream.state: [AggregatingState, AggregatingStateDescriptor, AppendingState, BroadcastState,
    Duration, ListState, ListStateDescriptor, MapState, MapStateDescriptor, MergingState, OperatorStateStore,
    ReadOnlyBroadcastState, ReducingState, ReducingStateDescriptor, State, StateDescriptor, StateTtlConfig,
    Time, TypeInformation, Types, ValueState, ValueStateDescriptor]
  headrace.datastream.state_backend: [CustomStateBackend, EmbeddedRocksDBStateBackend, FsStateBackend,
    HashMapStateBackend, MemoryStateBackend, PredefinedOptions, RocksDBStateBackend, StateBackend]
  headrace.datastream.stream_execution_environment: [CheckpointConfig, CheckpointingMode, ExecutionConfig,
    RuntimeExecutionMode, SlotSharingGroup, SourceFunction, StreamExecutionEnvironment, Types]
  headrace.datastream.time_characteristic: [TimeCharacteristic]
  headrace.datastream.time_domain: [TimeDomain]
  headrace.datastream.timerservice: [TimerService]
  headrace.datastream.utils: []
  headrace.datastream.window: [CalendarEventTimeWindows, ContinuousEventTimeTrigger, ContinuousProcessingTimeTrigger,
    CountEvictor, CountSlidingWindowAssigner, CountTrigger, CountTumblingWindowAssigner, CountWindow,
    CountWindowSerializer, DeltaEvictor, DeltaFunction, DeltaTrigger, DynamicEventTimeSessionWindows,
    DynamicProcessingTimeSessionWindows, EventTimeSessionWindows, EventTimeTrigger, Evictor, EvictorContext,
    GlobalWindow, GlobalWindowSerializer, GlobalWindows, MAX_LONG_VALUE, MIN_LONG_VALUE, MergingWindowAssigner,
    NeverTrigger, OutputTag, ProcessingTimeSessionWindows, ProcessingTimeTrigger, ProcessingTimeoutTrigger,
    PurgingTrigger, ReduceFunction, ReducingState, ReducingStateDescriptor, RuntimeContext, SessionWindowTimeGapExtractor,
    SlidingEventTimeWindows, SlidingProcessingTimeWindows, State, StateDescriptor, Time, TimeEvictor,
    TimeWindow, TimeWindowSerializer, TimestampedValue, Trigger, TriggerResult, TumblingEventTimeWindows,
    TumblingProcessingTimeWindows, TypeSerializer, Types, ValueStateDescriptor, Window, WindowAssigner]
  headrace.errors: [BadRecordError, CheckpointError, HeadraceError, InvalidJobError, JobCancelledError,
    JobExecutionError, OwnershipError, RestoreError, UnsupportedError]
  headrace.metrics: [Counter, Distribution, Meter, Metric, MetricGroup]
  headrace.metrics.metricbase: [Counter, Distribution, Meter, Metric, MetricGroup]
  headrace.savepoint: [Entry, OperatorInfo, SavedObject, Savepoint, SavepointWriter, StateInfo, list_savepoints]
  headrace.table: [AggregateFunction, AsyncScalarFunction, ChangelogMode, DataTypes, DataView, EnvironmentSettings,
    ExplainDetail, Expression, FormatDescriptor, FunctionContext, GroupWindowedTable, GroupedTable, ListView,
    MapView, OverWindowedTable, ResultKind, Row, RowKind, ScalarFunction, Schema, SqlDialect, SqlError,
    StatementSet, StreamTableEnvironment, Table, TableAggregateFunction, TableConfig, TableDescriptor,
    TableEnvironment, TableFunction, TablePipeline, TableResult, TableSchema, UnsupportedSqlError, WindowGroupedTable]
  headrace.table.catalog: [ResolvedSchema]
  headrace.table.changelog_mode: [ChangelogMode]
  headrace.table.data_view: [DataView, ListView, MapView]
  headrace.table.environment_settings: [EnvironmentSettings]
  headrace.table.explain_detail: [ExplainDetail]
  headrace.table.expression: [Expression, JsonExistsOnError, JsonOnNull, JsonQueryOnEmptyOrError, JsonQueryWrapper,
    JsonType, JsonValueOnEmptyOrError, TimeIntervalUnit, TimePointUnit]
  headrace.table.expressions: [CURRENT_RANGE, CURRENT_ROW, UNBOUNDED_RANGE, UNBOUNDED_ROW, and_, array,
    atan2, call, call_sql, coalesce, col, concat, concat_ws, convert_tz, current_database, current_date,
    current_time, current_timestamp, current_watermark, date_format, e, from_unixtime, if_then_else, json_array,
    json_array_agg, json_object, json_object_agg, json_string, lag, lead, lit, local_time, local_timestamp,
    log, map_, map_from_arrays, negative, not_, null_of, or_, pi, rand, rand_integer, range_, row, row_interval,
    source_watermark, temporal_overlaps, timestamp_diff, to_date, to_timestamp, to_timestamp_ltz, unix_timestamp,
    uuid, with_all_columns, with_columns, without_columns]
  headrace.table.schema: [Schema]
  headrace.table.statement_set: [StatementSet, TablePipeline]
  headrace.table.table: [GroupWindowedTable, GroupedTable, OverWindowedTable, Table, WindowGroupedTable]
  headrace.table.table_config: [SqlDialect, TableConfig]
  headrace.table.table_descriptor: [FormatDescriptor, TableDescriptor]
  headrace.table.table_environment: [StreamTableEnvironment, TableEnvironment]
  headrace.table.table_result: [CloseableIterator, ResultKind, TableResult]
  headrace.table.table_schema: [TableSchema]
  headrace.table.types: [DataType, DataTypes, RowField]
  headrace.table.udf: [AggregateFunction, AsyncScalarFunction, FunctionContext, ScalarFunction, TableAggregateFunction,
    TableFunction, UserDefinedFunction, UserDefinedFunctionWrapper, udaf, udf, udtaf, udtf]
  headrace.table.window: [GroupWindow, Over, OverWindow, Session, Slide, Tumble]
  headrace.testing: [Harness, assert_survives_crashes]
routes: [GET /jobs, GET /jobs/<job_id>, GET /jobs/<job_id>/checkpoints, GET /jobs/<job_id>/checkpoints/config,
  'GET /jobs/<job_id>/checkpoints/details/<number:int>', GET /jobs/<job_id>/exceptions, GET /jobs/<job_id>/plan,
  GET /jobs/<job_id>/status, GET /jobs/overview, GET /metrics, GET /v1/jobs, GET /v1/jobs/<job_id>, GET /v1/jobs/<job_id>/checkpoints,
  GET /v1/jobs/<job_id>/checkpoints/config, 'GET /v1/jobs/<job_id>/checkpoints/details/<number:int>',
  GET /v1/jobs/<job_id>/exceptions, GET /v1/jobs/<job_id>/plan, GET /v1/jobs/<job_id>/status, GET /v1/jobs/overview]
