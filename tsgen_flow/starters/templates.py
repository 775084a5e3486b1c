"""The parts of a starter config that do not depend on a data file."""

from dataclasses import dataclass

PREAMBLE = """\
# yaml-language-server: $schema=tsgen-flow.schema.json
# For completion and checks in an editor: tsgen-flow schema > tsgen-flow.schema.json
#
#   tsgen-flow preview -c FILE    shows what would be sent
#   tsgen-flow -c FILE            sends it
"""

GENERATED_SCHEMA = """\
schema:
  name: meters
  tbname: {prefix: d, count: 10}  # the tables d0 to d9
  columns:
    - {name: ts, type: timestamp, start: now - 1000s, step: 1s}
    - {name: current, type: float, min: 0, max: 100}
    - {name: voltage, type: int, min: 200, max: 240}
    - name: phase
      type: float
      expr: 180 * math.sin(_i / 60)  # Lua; _i counts a table's rows
  tags:  # one value for each table
    - {name: location, type: varchar(16), values: [Berlin, Lagos, Lima]}
  generation:
    rows_per_table: 1000  # -1 is endless
    interlace: 1  # a row of each table in turn
    tables_reuse_data: false  # each table has random values of its own
"""

GENERATED_PACE = """\
          # rate: {rows_per_second: 100}  # without this, as fast as possible
"""

REPLAY_PACE = """\
          # To play it as if it were happening now, a minute each second:
          # restamp: true
          # time_interval: {enabled: true, interval_strategy: replay, speed: 60}
"""


@dataclass(frozen=True)
class Target:
    """Both are format strings."""

    block: str
    steps: str


TARGETS = {
    "file": Target(
        "",
        """\
      - uses: file/write
        with:
          path: {output}  # .csv, .jsonl or .parquet; a folder; or - for standard output
          overwrite: false
""",
    ),
    "tdengine": Target(
        """\
tdengine:
  dsn: taos+ws://root:taosdata@localhost:6041/{name}  # -h, -P, -u and -p override its parts
  drop_if_exists: false
  props: {props}
""",
        """\
      - uses: tdengine/create-super-table
      - uses: tdengine/create-child-table
      - uses: tdengine/insert
        with:
          concurrency: 4
""",
    ),
    "mqtt": Target(
        """\
mqtt:
  uri: tcp://localhost:1883  # -h and -P override its parts; -u and -p log in
""",
        """\
      - uses: mqtt/publish
        with:
          topic: {name}/{{table}}
          qos: 1
""",
    ),
    "kafka": Target(
        """\
kafka:
  bootstrap_servers: localhost:9092
  topic: {name}
""",
        """\
      - uses: kafka/produce
        with:
          key_pattern: "{{table}}"
          acks: all
""",
    ),
}


def starter(
    to: str,
    schema: str = GENERATED_SCHEMA,
    pace: str = GENERATED_PACE,
    *,
    name: str = "tsbench",
    output: str = "meters.csv",
    props: str = "precision 'ms'",
) -> str:
    """`name` is that of the database or topic, and `props` are TDengine's."""
    target, values = TARGETS[to], {"name": name, "output": output, "props": props}
    jobs = f"jobs:\n  load:\n    steps:\n{target.steps.format(**values)}{pace}"
    return "\n".join(filter(None, [PREAMBLE, target.block.format(**values), schema, jobs]))
