"""Dotted names in the column fields of the families that read rows."""

from tests.servers import ok

ROWS = [
    {"meta": {"ref": f"r{at}", "size": size}, "body": {"x": x, "y": x, "words": words}}
    for at, (size, x, words) in enumerate(
        [("small", 1, "green tea"), ("small", 2, "black tea"), ("big", 9, "plum jam")]
    )
]
FEATURES = {"feature_columns": ["body.x", "body.y"]}


def test_knn_fits_and_answers_nested_rows(http, name):
    ok(http.put(f"/v1/knn/{name}", json={"data": ROWS, "k": 1, "target_column": "meta.size"} | FEATURES))
    for row in ({"body": {"x": 8, "y": 8}}, {"body.x": 8, "body.y": 8}):
        assert ok(http.post(f"/v1/knn/{name}/predict", json={"data": [row]}))["predictions"] == ["big"]


def test_kmeans_fits_and_answers_nested_rows(http, name):
    ok(http.put(f"/v1/kmeans/{name}", json={"data": ROWS, "k": 2} | FEATURES))
    answer = ok(http.post(f"/v1/kmeans/{name}/cluster", json={"data": ROWS, "id_column": "meta.ref"}))
    assert answer["ids"] == ["r0", "r1", "r2"]
    assert answer["clusters"][0] == answer["clusters"][1] != answer["clusters"][2]


def test_tfidf_reads_a_document_from_each_object_of_a_list(http, name):
    fields = {"data": [{"page": 1, "hits": ROWS}], "text_columns": ["hits.body.words"], "id_column": "hits.meta.ref"}
    assert ok(http.put(f"/v1/tfidf/{name}", json=fields))["data"]["rows"] == 3
    assert '"r2"' in http.get(f"/v1/tfidf/{name}/search", params={"query": "jam", "n": 1}).text
