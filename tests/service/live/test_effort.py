from tests.service.live.shops import Shop, purchases


def test_effort_is_a_setting_that_one_fit_may_override(http, name):
    shop = Shop(http, name).put(refit="manual")
    shop.add(*purchases(users=6))
    assert shop.post("fit")["params"]["fit_effort"] == 1
    shop.put(effort=0.5)
    efforts = [shop.post("fit", force=True, **sent)["params"]["fit_effort"] for sent in ({"effort": 0}, {})]
    assert efforts == [0, 0.5]
    for effort in -1, 11:
        answer = shop.send("fit", effort=effort)
        assert answer.status_code == 422
        assert "effort" in answer.text
