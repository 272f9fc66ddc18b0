"""A version under test whose file cannot be read."""

from tests.servers import Server, ok, wait_for
from tests.service.live.shops import Shop, purchases


def test_its_users_are_served_and_not_counted_until_the_file_is_back(tmp_path):
    with Server(tmp_path) as server:
        shop = Shop(server.http).put(refit="manual")
        (file,) = tmp_path.glob("artefacts/*")
        shop.save("home", variants={"live": {"share": 0, "n": 1}, "unfitted": {"version": 0, "n": 2}})
        shop.put(data=purchases())
        server.stop()
        content = file.read_bytes()
        file.write_bytes(content[:-1])
        shop = Shop(server.start().http)

        def served():
            answer = shop.post("recommend", user="u1", placement="home")
            return answer["variant"], answer["version"], len(answer["items"])

        assert served() == (None, 1, 1)
        assert [row["lists"] for row in shop.get("report")["placements"][0]["variants"]] == [0, 0]
        wait_for(
            lambda: (
                [each["task"] for each in ok(shop.http.get(shop.model)).get("failures") or ()] == ["tested_versions"]
            )
        )
        file.write_bytes(content)
        wait_for(lambda: served() == ("unfitted", 0, 2))
