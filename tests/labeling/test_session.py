import numpy as np
from scipy import stats

from tests.labeling.sessions import TRUE_LABELS, SessionTestCase, answer_examples, make_edit, make_examples
from tfssl.labeling.label_table import SKIPPED


class QueueTest(SessionTestCase):
    def test_first_examples_cover_the_classes(self):
        self.assertLen({TRUE_LABELS[example["index"]] for example in self.open_session().list_next_examples(3)}, 3)

    def test_every_fifth_example_is_random_and_marked_as_test(self):
        views = answer_examples(self.open_session(), 15)
        self.assertEqual([example["is_random"] for example in views], ([False] * 4 + [True]) * 3)
        self.assertEqual([row["split"] for row in self.read_rows()], (["train"] * 4 + ["test"]) * 3)

    def test_only_chosen_examples_have_suggestions(self):
        session = self.open_session()
        answer_examples(session, 10)
        session.refit_head()
        for example in session.list_next_examples(10):
            self.assertEqual(example["suggestion"], None if example["is_random"] else TRUE_LABELS[example["index"]])

    def test_random_examples_share_no_group_with_chosen_ones(self):
        answer_examples(self.open_session(make_examples(groups=(np.arange(120) % 10).astype(str))), 40)
        self.assertLen({(row["group"], row["split"]) for row in self.read_rows()}, 10)

    def test_each_distinct_example_is_offered_once(self):
        examples = make_examples()
        examples.inputs[60:] = examples.inputs[:60]
        session = self.open_session(examples)
        self.assertCountEqual([example["index"] for example in answer_examples(session, 60)], range(60))
        session.refit_head()
        self.assertEmpty(session.list_next_examples(1))

    def test_an_undone_example_is_offered_again(self):
        session = self.open_session()
        [first] = session.list_next_examples(1)
        undo = session.apply_edit(make_edit(first["index"], SKIPPED))
        self.assertNotEqual(session.list_next_examples(1), [first])
        session.apply_edit(undo)
        self.assertEqual(session.list_next_examples(1), [first])


class ProgressTest(SessionTestCase):
    def test_accuracy_and_interval_come_from_the_random_examples_alone(self):
        session = self.open_session()
        index = answer_examples(session, 20)[-1]["index"]
        session.apply_edit(make_edit(index, "cat" if TRUE_LABELS[index] != "cat" else "dog", TRUE_LABELS[index]))
        session.refit_head()
        curve = session.get_status()["curve"]
        self.assertEqual([point["label_count"] for point in curve], [4, 6, 10, 16])
        self.assertEqual(curve[-1]["accuracy"], 0.75)
        self.assertAllClose(list(curve[-1]["interval"]), list(stats.binomtest(3, 4).proportion_ci(method="wilson")))

    def test_a_wrong_label_is_offered_for_review_until_it_is_kept(self):
        session = self.open_session()
        index = answer_examples(session, 50)[0]["index"]
        wrong_label = "cat" if TRUE_LABELS[index] != "cat" else "dog"
        session.apply_edit(make_edit(index, wrong_label, TRUE_LABELS[index]))
        session.refit_head()
        [issue] = session.list_issues(10)
        self.assertEqual((issue["index"], issue["suggestion"]), (index, TRUE_LABELS[index]))
        session.apply_edit(make_edit(index, wrong_label, wrong_label))
        self.assertEmpty(session.list_issues(10))
