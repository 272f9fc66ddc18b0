"""The rights, regions and timeouts of S3."""

import random
from contextlib import closing

import pytest

from recserve.errors import RecserveError
from recserve.settings import Settings
from recserve.store.files import bucket
from recserve.store.outage import Outage
from recserve.store.store import Store
from tests.fake_s3 import FakeS3
from tests.fits import ASYNC, answering, ended, fit, fits_held
from tests.servers import Server, ok, refused, wait_for


@pytest.fixture
def open_store(tmp_path, postgres, monkeypatch):
    def opened(s3):
        for variable, value in s3.environment.items():
            monkeypatch.setenv(variable, value)
        # s3fs would reuse the client that it made for another endpoint.
        bucket.s3fs.S3FileSystem.clear_instance_cache()
        store = Store.of(Settings(models=tmp_path, database_url=postgres.new_database(), artefacts="s3://shop/team"))
        store.prepare()
        return closing(store)

    yield opened
    bucket.s3fs.S3FileSystem.clear_instance_cache()


def replica(folder, postgres, s3):
    return Server(folder, environment=s3.environment, database_url=postgres.new_database(), artefacts="s3://shop/team")


def test_a_role_that_is_limited_to_the_prefix_is_enough(tmp_path, postgres, open_store):
    with FakeS3(prefix="team/") as s3:
        with replica(tmp_path / "replica", postgres, s3) as server:
            ok(fit(server.http, "knn", 1))
            assert answering(server.http, "knn") == (1, 1)
            ok(server.http.delete("/v1/models/knn"))
            wait_for(lambda: all("/databases/" in key for key in s3.objects.copy()))
        with open_store(s3) as store:
            assert store.generated_key() == store.generated_key()
            store.sweep(age=None)


@pytest.mark.parametrize("region", ["us-east-1", "eu-west-3"])
def test_a_missing_bucket_is_made_in_its_region(open_store, region):
    with FakeS3(region, exists=False) as s3, open_store(s3):
        assert s3.exists


def test_a_lasting_refusal_ends_the_job_and_says_why(tmp_path, postgres):
    with FakeS3() as s3, replica(tmp_path, postgres, s3) as server:
        http = server.http
        ok(fit(http, "knn", 1))
        with fits_held(server):
            path = fit(http, "knn", 2, headers=ASYNC).headers["location"]
            s3.denied = {"PUT object", "DELETE object"}
        assert "refused PutObject with AccessDenied" in refused(fit(http, "other", 1), 503)
        job = ended(http, path)
        assert (job["state"], job["error"]["code"]) == ("failed", "bucket_refused")
        assert "AccessDenied" in job["error"]["detail"]
        assert answering(http, "knn") == (1, 1)

        def failing():
            return {each["task"] for each in ok(http.get("/v1/models/knn")).get("failures", ())}

        wait_for(lambda: failing() >= {"fit", "file_removal"})
        assert "the task 'file_removal' failed\n    Traceback" in server.log
        s3.denied = set()
        ok(fit(http, "knn", 3))
        wait_for(lambda: not failing())


@pytest.mark.parametrize(
    ("refusal", "code"),
    [
        ((400, "ExpiredToken"), "bucket_refused"),
        ((400, "KMS.DisabledException"), "bucket_refused"),
        ((405, "MethodNotAllowed"), "bucket_refused"),
        ((507, "XMinioStorageFull"), "disk_full"),
        ((400, "RequestTimeout"), "bucket_down"),
        ((503, "SlowDown"), "bucket_down"),
    ],
)
def test_a_refusal_is_told_from_an_outage(open_store, refusal, code):
    with FakeS3() as s3, open_store(s3) as store:
        s3.denied, s3.refusal = {"PUT object"}, refusal
        with pytest.raises(RecserveError) as raised:
            store.generated_key()
        assert raised.value.code == code


def test_a_bucket_that_cannot_list_uploads_is_still_swept(open_store):
    with FakeS3() as s3, open_store(s3) as store:
        s3.denied, s3.refusal = {"GET uploads"}, (501, "NotImplemented")
        store.files.path("inputs/stray").write_text("x")
        store.files.publish("inputs/stray")
        store.sweep(age=None)
        store.remove_pending()
        assert all("/databases/" in key for key in s3.objects)


def test_a_large_file_is_stored_in_parts(open_store, s3):
    content = random.Random(0).randbytes(33 << 20)
    with open_store(s3) as store:
        store.files.path("inputs/large").write_bytes(content)
        store.files.publish("inputs/large")
        store.files.forget_copy("inputs/large")
        assert store.files.fetch("inputs/large").read_bytes() == content
        store.sweep(age=None)


@pytest.mark.parametrize("hung", [{"PUT upload"}, {"PUT upload", "DELETE upload"}], ids=["at once", "later"])
def test_an_upload_that_times_out_is_aborted(open_store, monkeypatch, hung):
    with FakeS3(prefix="team/") as s3, open_store(s3) as store:
        store.files.path("inputs/large").write_bytes(bytes(2500))
        s3.hung = hung
        with monkeypatch.context() as patch:
            for name, value in {"_PART_BYTES": 1000, "_SENDING_SECONDS": 2, "_ABORT_SECONDS": 2}.items():
                patch.setattr(bucket, name, value)
            with pytest.raises(Outage, match="cannot be reached"):
                store.files.publish("inputs/large")
        assert len(s3.uploads) == ("DELETE upload" in hung)
        s3.hung = set()
        monkeypatch.setattr(bucket, "_FAIL_FAST_SECONDS", 0)
        store.files.renew()
        assert s3.uploads == {}
