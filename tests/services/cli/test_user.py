"""`burnish user`."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from burnish.users.passwords import hash_password, verify_password
from burnish.users.roles import Role
from burnish.users.store import UserStore


@pytest.fixture
def store(tmp_path, monkeypatch):
    (tmp_path / "cell.toml").write_text('name = "box"')
    monkeypatch.chdir(tmp_path)
    return UserStore(tmp_path / "secrets")


def test_user_is_added_changed_and_removed(burnish, store, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("cafe\u0301 au lait\r\n"))
    assert burnish("user", "add", "Zoë K", "--role", "operator").status == 0
    assert verify_password("café au lait", store.find_user("ZOË  k").password)
    assert "lait" not in store.path.read_text()
    assert store.path.parent.parent.stat().st_mode & 0o077 == 0
    assert burnish("user", "role", "cell.toml", "zoë k", "--role", "viewer").status == 0
    (row,) = burnish("user", "password", "Zoë K", "--generate", "--json").rows
    assert verify_password(row["password"], store.find_user("Zoë K").password)
    assert burnish("user", "list", "--json").rows == [{"name": "Zoë K", "role": "viewer"}]
    assert "last user" in burnish("user", "remove", "Zoë K").err
    assert store.list_users() == []


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected"),
    [
        (["add", "ANA", "--role", "viewer"], "long enough\n", "'Ana' exists"),
        (["add", " ", "--role", "viewer"], "long enough\n", "1 to 100 printable"),
        (["add", "A\u200bna", "--role", "viewer"], "long enough\n", "1 to 100 printable"),
        (["add", "Bo", "--role", "viewer"], "short\n", "at least 8"),
        (["password", "Ana"], "", "no password"),
        (["password", "Bo"], "long enough\n", "Unknown user 'Bo'. Users: Ana"),
        (["remove", "Bo"], "", "Unknown user"),
    ],
)
def test_invalid_input_changes_nothing(burnish, store, monkeypatch, arguments, stdin, expected):
    store.add_user("Ana", Role.OPERATOR, hash_password("long enough", n=2))
    content = store.path.read_bytes()
    monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
    result = burnish("user", *arguments)
    assert (result.status, store.path.read_bytes()) == (1, content)
    assert expected in result.err


def test_corrupt_file_is_reported_and_not_overwritten(burnish, store):
    store.add_user("Ana", Role.OPERATOR, hash_password("long enough", n=2))
    (user,) = json.loads(store.path.read_text())["users"]
    for users in [user, user], [user | {"role": "admin"}], None:
        store.path.write_text(content := json.dumps({"users": users}))
        result = burnish("user", "add", "Bo", "--role", "viewer", "--generate")
        assert (result.status, store.path.read_text()) == (1, content)
        assert "users.json" in result.err


def test_concurrent_additions_are_all_stored(store, tmp_path):
    password = hash_password("long enough", n=2)

    def add_user(index):
        UserStore(tmp_path / "secrets").add_user(f"user {index}", Role.VIEWER, password)

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(add_user, range(16)))
    assert len(store.list_users()) == 16


def test_history_lists_every_change_without_passwords(burnish, store, monkeypatch):
    monkeypatch.setenv("LOGNAME", "admin")
    burnish("user", "add", "Bo", "--role", "viewer", "--generate")
    with store.history_path.open("a") as file:
        file.write('{"time": "20')  # As after a power failure.
    burnish("user", "role", "bo", "--role", "operator")
    burnish("user", "role", "unknown", "--role", "operator")
    store.update_user("Bo", password=hash_password("long enough", n=2))
    burnish("user", "remove", "Bo")
    rows = burnish("user", "history", "--json").rows
    assert [(row["change"], row["role"]) for row in rows] == [
        ("added", "viewer"),
        ("role", "operator"),
        ("password", "operator"),
        ("removed", "operator"),
    ]
    assert {(row["name"], row["by"]) for row in rows} == {("Bo", "admin")}
    assert "salt" not in store.history_path.read_text()
