import json


def test_keys_and_tokens_are_printed_for_a_script_to_use(run, name, monkeypatch):
    run("configure NAME")
    key = run("keys create api NAME --label Acme").stdout.strip()
    made = json.loads(run("keys list --json").stdout)[-1]
    assert (made["models"], made["label"]) == (name, "Acme")
    assert made["id"] in run("keys list").stdout

    monkeypatch.setenv("RECSERVE_API_KEY", key)
    run("keys list", 6)
    assert run("erase-everywhere ann").stdout == f"Erased from: {name}.\n"
    monkeypatch.setenv("RECSERVE_API_KEY", token := run("token NAME ann --seconds 600").stdout.strip())
    run("popular NAME")
    run("popular NAME --user bob", 6)

    monkeypatch.delenv("RECSERVE_API_KEY")
    run(f"keys revoke {made['id']}")
    monkeypatch.setenv("RECSERVE_API_KEY", token)
    run("popular NAME", 6)
