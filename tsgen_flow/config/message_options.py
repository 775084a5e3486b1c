"""The `with` keys of actions that send rows as text records."""

from collections.abc import Iterator
from dataclasses import replace

import orjson

from tsgen_flow.config.block import OptionError, Scalar, option
from tsgen_flow.config.options import WriteOptions
from tsgen_operators.encode.line_protocol import LineProtocol
from tsgen_operators.encode.messages import MessageFormat
from tsgen_operators.encode.pattern import Pattern
from tsgen_operators.encode.template import (
    is_json,
    payload_template,
    placeholders,
    with_sample_values,
)
from tsgen_operators.layout import TABLE_FIELD, Layout


class RecordOptions(WriteOptions):
    tbname_key: Scalar = option(TABLE_FIELD, "JSON key of the table's name; `''` leaves it out.")
    template: str | None = option(None, "Each record's text, with `{placeholders}`.", min_length=1)

    def address_template(self) -> str:
        """The pattern of a message's topic or key."""
        return ""

    def sent_fields(self) -> set[str] | None:
        if self.template is None:
            return None
        return {*placeholders(self.template), *placeholders(self.address_template())}

    def check_records(self, layout: Layout, *, names_table: bool) -> Iterator[OptionError]:
        """`names_table` says whether the format, without a template, has a key for the table."""
        if self.template is not None:
            yield from self._check_template(self.template, layout)
            return
        names = [layout.timestamp, *(field.name for field in layout.columns + layout.tags)]
        if names_table and self.tbname_key in names:
            message = f"'{self.tbname_key}' is also a column or tag; choose another tbname_key"
            yield OptionError("tbname_key", message)

    def _check_template(self, template: str, layout: Layout) -> Iterator[OptionError]:
        if self.given("tbname_key"):
            yield OptionError("tbname_key", "a template names the table with {table}; remove this")
        try:
            payload_template(template, layout)
            if is_json(template):
                orjson.loads(with_sample_values(template))
        except orjson.JSONDecodeError as error:
            yield OptionError("template", f"this starts like JSON but is not valid: {error.msg}")
        except ValueError as error:
            yield OptionError("template", str(error))

    def record_format(
        self, layout: Layout, *, line_protocol: bool = False, end: bytes = b""
    ) -> MessageFormat:
        if self.template is not None:
            return MessageFormat.template(layout, self.template, end)
        if line_protocol:
            return MessageFormat(LineProtocol(layout, end=end), is_json=False)
        return MessageFormat.json(layout, self.tbname_key, end)


class MessageOptions(RecordOptions):
    records_per_message: int = option(1, "Above 1: a JSON array, or one record a line.", gt=0)

    def rows_per_message(self) -> int:
        return self.records_per_message

    def message_format(
        self, layout: Layout, *split_on: Pattern, line_protocol: bool = False
    ) -> MessageFormat:
        """Pass the topic and key as `split_on` where `interlace` is 0."""
        records = self.record_format(layout, line_protocol=line_protocol)
        return replace(records, records_per_message=self.records_per_message, split_on=split_on)
