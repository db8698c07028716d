"""No spelling of a schema registry's URL puts its password in a message."""

import socket

import pytest

from headrace.datastream.formats._schema_registry import SchemaRegistry


@pytest.mark.parametrize("mark", "@/?#,[℀")
def test_a_password_may_hold_any_character(mark):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        registry = SchemaRegistry("call", f"http://me:hush{mark}hush@{host}, http://{host}", None)
        with pytest.raises(OSError, match=f"at http://{host} cannot be reached") as error:
            registry.schema(1)
    assert "hush" not in str(error.value)
    assert registry._configs["basic.auth.user.info"] == f"me:hush{mark}hush"


@pytest.mark.parametrize(
    "url", ["http://h/;password=hush", "http://h/?password=a@hush", b"http://me:hush@h"]
)
def test_a_password_elsewhere_is_refused_unseen(url):
    with pytest.raises((TypeError, ValueError)) as error:
        SchemaRegistry("call", url, None)
    assert "hush" not in str(error.value)
