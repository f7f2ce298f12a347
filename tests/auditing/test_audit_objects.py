"""The scores and the suspects of detections, on outputs that need no compiled operator."""

import numpy as np
import pytest

from mmlabelcheck.auditing.labels.box_doubts import BoxJudge
from mmlabelcheck.auditing.labels.counts import BoxCounts, merge_counts
from mmlabelcheck.auditing.labels.doubts import rank_suspects
from mmlabelcheck.auditing.outputs import read_objects

NAMES = ('ant', 'bee')


def make_output(boxes, labels, scores, masks=None):
    import torch
    from mmdet.structures import DetDataSample
    from mmengine.structures import InstanceData

    found = InstanceData(
        bboxes=torch.tensor(np.reshape(boxes, (-1, 4))),
        labels=torch.tensor(labels, dtype=torch.long),
        scores=torch.tensor(scores),
    )
    if masks is not None:
        found.masks = torch.tensor(np.array(masks))
    return DetDataSample(pred_instances=found, metainfo=dict(ori_shape=(100, 200)))


def make_scene(seed):
    random = np.random.default_rng(seed)
    starts = np.column_stack([np.arange(5) * 38 + 3, random.uniform(3, 60, 5)])
    boxes, labels = np.hstack([starts, starts + 30]), random.integers(0, 2, 5)
    picks = random.integers(0, 5, 8)
    found = boxes[picks] + random.normal(0, 3, (8, 4))
    found_labels = np.where(random.random(8) < 0.85, labels[picks], 1 - labels[picks])
    return boxes, labels, found, found_labels, random.random(8)


def predict_scene(boxes, labels, *detections):
    entry = dict(instances=[dict(bbox=box, bbox_label=n) for box, n in zip(boxes, labels)])
    return read_objects(make_output(*detections), entry, len(NAMES))


def test_the_ap_is_that_of_the_host_on_any_number_of_ranks():
    from mmdet.evaluation.functional.mean_ap import average_precision, tpfp_default

    scenes, ranks = [make_scene(seed) for seed in range(60)], [BoxCounts(2), BoxCounts(2)]
    for number, scene in enumerate(scenes):
        ranks[number % 2].add(predict_scene(*scene))
    ours = merge_counts(ranks).summarise('val', NAMES)
    for label in range(2):
        rows = []
        for boxes, labels, found, found_labels, scores in scenes:
            own = np.column_stack([found, scores])[found_labels == label]
            hits, _ = tpfp_default(own, boxes[labels == label], np.zeros((0, 4)))
            rows += zip(-own[:, 4], hits[0])
        hits = np.cumsum([hit for _, hit in sorted(rows)])
        theirs = average_precision(hits / ours.labelled[label], hits / np.arange(1, len(hits) + 1))
        assert ours.scores[label] == pytest.approx(theirs, abs=0.015)
    assert ours.samples == 60 and ours.labelled.sum() == 300


@pytest.mark.parametrize('predicts_boxes', [True, False])
def test_a_wrong_outline_in_a_right_box_is_found(predicts_boxes):
    box, triangle = [20, 20, 60, 60], [20, 20, 60, 20, 20, 60]
    rows, columns = np.mgrid[:100, :200]
    mask = (rows >= 20) & (columns >= 20) & (rows + columns < 80)
    judge, counts = BoxJudge(), BoxCounts(2)
    for position in range(20):
        outline = [20, 20, 60, 20, 60, 60] if position == 7 else triangle
        entry = dict(instances=[dict(bbox=box, bbox_label=0, mask=[outline])])
        output = make_output(np.multiply(box, predicts_boxes), [0], [0.9], [mask])
        prediction = read_objects(output, entry, len(NAMES))
        judge.add(position, prediction)
        counts.add(prediction)
    scores = counts.summarise('train', NAMES)
    doubts = judge.list_doubts(scores, {n: str(n) for n in range(20)}, judge.trust_classes(scores))
    first, second = rank_suspects(doubts, 20)[:2]
    assert (first.image, first.kind) == ('7', 'misplaced') and second.score < 0.2 < first.score
    assert first.suggested_box == pytest.approx(box, abs=1)


def test_a_panoptic_map_gives_its_things():
    import torch
    from mmdet.structures import DetDataSample
    from mmengine.structures import PixelData

    ids = torch.full((1, 100, 200), 2)
    ids[0, 10:30, 40:90] = 1001
    output = DetDataSample(
        pred_panoptic_seg=PixelData(sem_seg=ids), metainfo=dict(ori_shape=(100, 200))
    )
    found = read_objects(output, dict(instances=[]), 3).found
    assert found.labels.tolist() == [1] and found.boxes.tolist() == [[40, 10, 90, 30]]
