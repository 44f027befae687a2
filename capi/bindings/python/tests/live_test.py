from typing import Any

import pgrt
from binding_case import BindingTest


class LiveTest(BindingTest):
    def places(self) -> list[tuple[str, Any, int | None]]:
        items = self.take("events").items
        return [(item.op, (item.row or {})["name"], item.index) for item in items]

    def test_a_window_places_its_rows_scrolls_and_starts_over(self) -> None:
        for name in ("Cy", "Bo", "Ada"):
            self.add_contact(name)
        window = self.stream.subscribe(
            {"table": "app.contacts", "order_by": [{"name": "asc"}], "limit": 2})
        self.assertEqual(self.places(), [("initial", "Ada", 0), ("initial", "Bo", 1)])
        self.stream.ack(self.take("ready"))
        self.assertEqual([(read["table"], read["through"]) for read in window.dependencies()],
                         [("app.contacts", "query")])
        self.assertIn(window.statistics()["level"], ("refresh", "narrow", "in_process"))
        self.assertEqual(self.device.statistics()["live_queries"], 1)

        window.set_limit(1)
        self.assertEqual(self.places(), [("leave", "Bo", None)])
        window.set_limit(2)
        self.stream.reject(self.take("events"))
        self.take("reset")
        self.assertEqual(self.places(), [("initial", "Ada", 0), ("initial", "Bo", 1)])

        for limit in (0, 2 ** 64 + 1):
            self.assertRaisesRegex(pgrt.Error, "1 or more", window.set_limit, limit)
        window.close()
        window.set_limit(5)
        self.assertEqual(window.dependencies(), [])

    def test_aggregates_and_includes_are_nested_dictionaries(self) -> None:
        self.add_contact("Ada")
        self.stream.subscribe(
            {"table": "app.contacts", "aggregate": {"count": True, "max": ["id"]}})
        [total] = self.take("events").items
        self.assertEqual((total.key, total.row), ({}, {"count": 1, "max": {"id": 1}}))
        self.take("ready")
        peers: pgrt.Include = {"table": "app.contacts", "on": {"org_id": "org_id"},
                               "columns": ["name"]}
        self.stream.subscribe({"table": "app.contacts", "include": {"peers": peers}})
        [ada] = self.take("events").items
        self.assertEqual((ada.row or {})["peers"], [{"id": 1, "name": "Ada"}])

    def test_a_feed_has_marks_but_no_limit(self) -> None:
        feed = self.subscribe({"table": "app.contacts", "marks": True})
        self.take("mark")
        self.add_contact("Ada")
        self.assertEqual(self.places(), [("insert", "Ada", None)])
        self.assertIsNotNone(self.take("mark").position)
        self.assertRaisesRegex(pgrt.Error, "order_by", feed.set_limit, 1)
        self.assertEqual((feed.dependencies(), feed.statistics()["level"]), ([], ""))
