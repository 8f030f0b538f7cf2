"""Checks a command's flags against the struct that has a field for each."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_type_hints

import msgspec

from exchange.openrtb.errors import InputError

Settings = TypeVar("Settings", bound=msgspec.Struct)


def settings_from(flags: Mapping[str, Any], kind: type[Settings], **flag_of_field: str) -> Settings:
    """A field takes the flag of its own name, unless another is named. None keeps its default."""
    flag_of = {field: flag_of_field.get(field, field) for field in kind.__struct_fields__}
    given = {field: flags[flag] for field, flag in flag_of.items() if flags.get(flag) is not None}
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        field = path.rstrip("`").partition("[")[0]
        if field not in given:
            raise InputError(problem) from None
        if choices := _choices(msgspec.inspect.type_info(get_type_hints(kind)[field])):
            problem = f"choose from {', '.join(map(str, choices))}"
        raise flag_error(flag_of[field], given[field], problem) from None


def flag_error(flag: str, value: object, problem: str) -> InputError:
    """Turns msgspec's complaint about a field into one about its flag."""
    wanted = problem[0].lower() + problem[1:].replace("`", "")
    return InputError(f"--{flag.replace('_', '-')} is {value}; {wanted}")


def _choices(field: msgspec.inspect.Type) -> tuple[object, ...]:
    item = field.item_type if isinstance(field, msgspec.inspect.CollectionType) else field
    return item.values if isinstance(item, msgspec.inspect.LiteralType) else ()
