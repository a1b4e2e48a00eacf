"""What callers hand to `Pool.submit`, `run` and `edit`."""

from pathlib import Path

import pytest

from glidepool import GlidepoolError
from glidepool.client.describing import commands_reader, edited_attributes, program_commands


def test_a_list_of_arguments_is_not_joined_with_commas():
    with pytest.raises(GlidepoolError, match="one string"):
        commands_reader({"executable": "/bin/echo", "arguments": ["a", "b"]})


def test_a_string_is_not_taken_for_an_item_a_letter():
    with pytest.raises(GlidepoolError, match="as a list"):
        commands_reader({"shell": "cat $(Item)"}, items="data.csv")


def test_a_command_line_may_hold_numbers_and_paths():
    assert program_commands(["echo", 1, Path("a")]) == program_commands(["echo", "1", "a"])


def test_max_runtime_can_be_edited():
    assert edited_attributes({"max_runtime": "2h"}) == {"MaxRuntime": "7200"}
