"""Caffe SegNet: the training prototxt, and its list of image and label."""

from __future__ import annotations

from functools import partial

from mmlabelcheck.core.classes import NO_NAMES
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.heads import Head, Loss
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskDecoding, MaskSource, Split
from mmlabelcheck.formats.common.text import read_unmarked_text
from mmlabelcheck.hosts.base import Trainer, number_of_classes, whole_number
from mmlabelcheck.hosts.parsing.lists import read_pairs, try_listing
from mmlabelcheck.hosts.parsing.prototxt import Field, parse
from mmlabelcheck.hosts.trainers.file_project import FileProject, stock_note


class SegNet(FileProject):
    """A training prototxt."""

    language = 'prototxt'

    def __init__(self, path: str, root: str | None = None) -> None:
        super().__init__(path, root)
        # Caffe reads bytes, so a comment may be in any encoding.
        text = read_unmarked_text(path, 'Caffe', errors='surrogateescape')
        net = parse(text, self.file)
        self.layers = net.all('layer') + net.all('layers')

    def _find_layers(self, *types: str) -> list[Field]:
        found = [layer for layer in self.layers if layer.get('type').value in types]
        if not found:
            raise CannotRun(f'{self.file} has no {types[0]} layer; give the training prototxt')
        return found

    def _setting(self, layer: Field, *names: str) -> Setting:
        field = layer.get(*names)
        key = '.'.join([str(layer.get('name').value), *names])
        return self.setting(key, field.value, field.line, default=field.value is None)

    def _outputs(self, loss: Field) -> Setting:
        """Follow the scores back to the layer that sets their number."""
        blob = loss.get('bottom').value
        for layer in reversed(self.layers[: self.layers.index(loss)]):
            if blob in [top.value for top in layer.all('top')]:
                for block in ('convolution_param', 'inner_product_param'):
                    if layer.get(block, 'num_output').value is not None:
                        return number_of_classes(self._setting(layer, block, 'num_output'))
                blob = layer.get('bottom').value
        raise CannotRun(f'{self.file}:{loss.line}: no layer with num_output feeds this loss')

    def _head(self, loss: Field) -> Head:
        block = loss.get('loss_param')
        entries = block.all('class_weighting')
        key = f'{loss.get("name").value}.loss_param.class_weighting'
        line = entries[0].line if entries else block.line
        weights = self.setting(key, [entry.value for entry in entries], line)
        flag = self._setting(loss, 'loss_param', 'weight_by_label_freqs')
        count = len(weights.value or ()) if flag.value is True else None
        size, ignore = self._outputs(loss), self._ignore(loss, 'loss_param')
        counters = [
            self._ignore(layer, 'accuracy_param')
            for layer in self.layers
            if layer.get('type').value in ('Accuracy', 'ACCURACY')
            if layer.get('bottom').value == loss.get('bottom').value
        ]
        # The tutorial itself counts one element past the end, and is known to train.
        if ignore.value == size.value:
            counters = [counter for counter in counters if counter.value is not None]
        return Head(
            size,
            'pixels',
            ignores=(ignore, *counters),
            counters=tuple(counters),
            losses=(Loss(flag, 'softmax', weights, count, switch=flag),),
        )

    def _ignore(self, layer: Field, block: str) -> Setting:
        ignore = self._setting(layer, block, 'ignore_label')
        return ignore if ignore.value is None else whole_number(ignore)

    def _source(self, layer: Field, with_data: bool) -> MaskSource:
        file = self._setting(layer, 'dense_image_data_param', 'source')
        if not isinstance(file.value, str):
            raise CannotRun(f'{self.file}:{layer.line}: the data layer names no source')
        prefix = str(layer.get('dense_image_data_param', 'root_folder').value or '')

        def locate(entry: str) -> str:
            return self.locate(prefix + entry)

        read = partial(read_pairs, self.locate(file.value), locate, None, blank_lines_ok=True)
        listing, failure = try_listing(read) if with_data else (None, None)
        split: Split = 'val' if layer.get('include', 'phase').value == 'TEST' else 'train'
        block = layer.get('dense_image_data_param')
        resizes, crops = (
            all(block.get(f'{step}_{side}').value for side in ('height', 'width'))
            for step in ('new', 'crop')
        )
        height = self._setting(layer, 'dense_image_data_param', 'new_height')
        return MaskSource(
            key=f'{file.key} ({split})',
            split=split,
            kind=self._setting(layer, 'type'),
            classes=NO_NAMES,
            listing=listing,
            places=(file,),
            failure=failure,
            image_reader='exif',
            decoding=MaskDecoding('cv2-grey'),
            resizes_both=resizes,
            needs_one_size=None if resizes or crops else height,
        )

    def declare(self, with_data: bool) -> Setup:
        heads = map(self._head, self._find_layers('SoftmaxWithLoss', 'SOFTMAX_LOSS'))
        sources = (self._source(layer, with_data) for layer in self._find_layers('DenseImageData'))
        note = stock_note('SegNet', 'DenseImageData', known=True)
        return Setup(tuple(sources), heads=tuple(heads), not_checked=(NotChecked(note),))


SEGNET_TRAINER = Trainer(
    name='segnet',
    suffixes=('.prototxt',),
    open=lambda path, options: SegNet(path, options.root),
)
