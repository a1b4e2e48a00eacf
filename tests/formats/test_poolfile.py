import pytest

from glidepool.formats.poolfile import SettingsError, read_settings


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "pool.toml").write_bytes(text.encode())
        return read_settings(str(tmp_path / "pool.toml"))

    return read


def test_no_file_means_loopback_and_a_forty_minute_lease(tmp_path):
    pool = read_settings(str(tmp_path / "absent.toml")).pool
    assert (pool.listen.host, pool.lease, pool.expire_unmatched) == ("127.0.0.1", 2400, None)


def test_a_file_saved_on_windows(read):
    pool = read('\ufeff[pool]\r\nlisten = "[::]:9618"\r\nlease = "1.5h"\r\n').pool
    assert (str(pool.listen), pool.lease) == ("[::]:9618", 5400)


def test_expiry_may_be_never(read):
    assert read('[pool]\nexpire_unmatched = "never"').pool.expire_unmatched is None


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[pool]\nlissen = 1", "pool.lissen is not a setting. Did you mean listen"),
        ("[pol]", "Did you mean pool"),
        ('listen = "x"', "listen belongs under [pool]"),
        ('[pool]\nlease = "40 weeks"', "pool.lease: '40 weeks' is not a length of time"),
        ("[pool]\nlisten = 9618", "pool.listen: 9618 is not an address"),
        ('[concurrency_limits]\nmatlab = "3"', "concurrency_limits"),
        ("[pool]\nname = lab", "line 2"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, text, complaint):
    with pytest.raises(SettingsError) as caught:
        read(text)
    assert complaint in str(caught.value) and "pool.toml" in str(caught.value)
