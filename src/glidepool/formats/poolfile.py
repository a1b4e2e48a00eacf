"""Reads `pool.toml`."""

from __future__ import annotations

import difflib
import re
import tomllib
from typing import Any

import msgspec

from glidepool.model.durations import parse_duration
from glidepool.model.settings import Address, PoolSettings, Seconds, Settings


class SettingsError(Exception):
    pass


def read_settings(path: str) -> Settings:
    try:
        with open(path, encoding="utf-8-sig") as file:
            tables = tomllib.loads(file.read())
        _check_names(tables, Settings, "")
        _check_names(tables.get("pool"), PoolSettings, "pool.")
        if (
            isinstance(tables.get("pool"), dict)
            and tables["pool"].get("expire_unmatched") == "never"
        ):
            del tables["pool"]["expire_unmatched"]
        return msgspec.convert(tables, Settings, dec_hook=_convert)
    except FileNotFoundError:
        return Settings()
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        raise SettingsError(f"{path}: {place.rstrip('`')}: {cause}.") from None
    except ValueError as error:
        raise SettingsError(f"{path}: {error}.") from None


def _check_names(table: object, model: type[msgspec.Struct], prefix: str) -> None:
    known = model.__struct_fields__
    for name in table if isinstance(table, dict) else ():
        if name in known:
            continue
        if name in PoolSettings.__struct_fields__:
            raise ValueError(f"{name} belongs under [pool]")
        near = difflib.get_close_matches(name.lower(), known, n=1)
        advice = f"Did you mean {near[0]}" if near else f"The choices are {', '.join(known)}"
        raise ValueError(f"{prefix}{name} is not a setting. {advice}")


def _convert(kind: type, value: Any) -> object:
    if kind is Seconds:
        seconds = None if isinstance(value, bool) else parse_duration(str(value))
        if seconds is None:
            raise ValueError(f'{value!r} is not a length of time such as 90, "40m", "12h" or "2d"')
        return Seconds(seconds)
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+))(?::([0-9]{1,5}))?", str(value).strip())
    if not isinstance(value, str) or not match or value.isdecimal() or int(match[3] or 0) > 65535:
        raise ValueError(f'{value!r} is not an address such as "0.0.0.0:9618"')
    return Address(match[1] or match[2], int(match[3] or 0))
