"""Metrics, request ids, logs and start-up."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.fits import ask, fit
from tests.servers import Server, command, ok


def test_metrics_count_by_operation_and_logs_are_json_lines(tmp_path):
    with Server(tmp_path, log_format="json") as server:
        ok(fit(server.http, "secret-name", 1))
        for name in ("secret-name", "secret-name", "absent"):
            ask(server.http, name)
        server.http.get("/secret-path%0Aforged?user=ann", headers={"x-request-id": "trace-1"})
        text = server.http.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["recserve_requests_total", "knn_predict", "200"] == 2
    assert samples["recserve_requests_total", "knn_predict", "404"] == 1
    assert samples["recserve_jobs_total", "succeeded"] == samples["recserve_loaded_models",] == 1
    assert "secret-path" not in text
    records = [json.loads(line) for line in server.log.splitlines() if not line.startswith("recserve is ready")]
    (traced,) = (record for record in records if record.get("request_id") == "trace-1")
    assert (traced["message"], traced["status"]) == ("GET /secret-path\nforged", 404)


def test_a_user_cannot_forge_a_log_line(server, http):
    http.get("/a%0Aforged%1B[31m")
    http.get("/health")
    assert "GET /a\\nforged\\x1b[31m " in server.log


def test_every_answer_has_a_request_id_that_is_safe_to_log(http):
    ids = [http.get("/health", headers=sent).headers["x-request-id"] for sent in ({}, {}, {"x-request-id": "a b=c"})]
    assert len(set(ids)) == 3
    assert "a b=c" not in ids


def test_a_port_in_use_is_explained(http, tmp_path):
    result = command("serve", "--port", http.base_url.port, "--models", tmp_path)
    assert result.returncode == 1
    assert "--port" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_bad_setting_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RECSERVE_MAX_ROWS", "lots")
    assert "RECSERVE_MAX_ROWS" in command("serve", "--models", tmp_path).stderr
