"""Which frames belong together: scenes stay whole, and those too large for that are cut into blocks in time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csgraph, csr_array, hstack

from cgda.data.dataset import CORNERS
from cgda.data.layout import folders, split_named
from cgda.data.near_copies import Pictures, components, join

ROLES_WITH_LABELS = 4  # training, validation, reference and test
FEWEST_UNITS = 5  # with fewer, intervals resample the pieces of a group
BLOCKS = 20  # of a sequence
GAP_SHARE = 0.1  # of a sequence, unless its picture takes longer to change
CROSSING = 4  # a pan stops matching after a quarter of the frame, and takes this much longer to leave it


@dataclass(frozen=True)
class Relations:
    """Each array has an entry for each frame, but `tracks` has one for each box."""

    copies: np.ndarray  # equal pixels, or variants of one original
    scenes: np.ndarray  # joined by near-copies, videos and tracks
    pieces: np.ndarray  # a scene, or a block of one
    units: np.ndarray  # pieces joined by the user's groups: what is dealt to one role
    times: np.ndarray  # the place in a scene that was cut, and otherwise -1
    unordered: np.ndarray  # marks a fixed view that was cut, though its order in time is only a guess
    tracks: np.ndarray  # equal for the boxes of one object
    views: csr_array  # frames × what several frames can show: a scene, a stretch of one, a group
    objects: csr_array  # frames × tracks
    single_objects: list[str]  # the classes that are one track, or whole images of a scene that shows no other class

    def samples(self, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What intervals and cross-validation draw whole, for the frames that `among` marks."""
        return (self.units if len(set(self.units[among])) >= FEWEST_UNITS else self.pieces)[among]

    def ties(self, others: np.ndarray, with_objects: bool = True) -> np.ndarray:
        """How much each frame shares with the frames that `others` marks; 0 for nothing."""
        return self.views @ (self.views.T @ others) + with_objects * (self.objects @ (self.objects.T @ others))

    def repeated(self, others: np.ndarray) -> np.ndarray:
        """Whether each box's object also stands in the frames that `others` marks."""
        return (self.objects.T @ others)[self.tracks] > 0

    def twin(self, frame: int, others: np.ndarray) -> int:
        """The one of `others` that shares most with a frame."""
        return int((self.ties(np.arange(len(others)) == frame) * others).argmax())


def own_test(frames: pd.DataFrame, boxes: pd.DataFrame) -> np.ndarray:
    """Marks the dataset's own test split or, if that has no labels, a validation split that holds every class."""
    test, val = (set(boxes.label[boxes.image.isin(frames.image[frames.split == name])]) for name in ("test", "val"))
    rest = set(boxes.label[~boxes.image.isin(frames.image[frames.split == "val"])])
    return frames.split.isin(["test", "val"] if not test and val == rest else ["test"]).to_numpy()


def relate(frames: pd.DataFrame, boxes: pd.DataFrame, whole_images: bool) -> Relations:
    frames = frames.reset_index(drop=True)
    boxes = boxes.reset_index(drop=True).assign(frame=pd.Index(frames.image).get_indexer(boxes.image))
    count, pictures, given = len(frames), Pictures(frames.sketch), own_test(frames, boxes)
    video, original, track = _optional(frames, "video"), _optional(frames, "original"), _optional(boxes, "track")
    tracks = _firsts((frames.group + "/" + video).to_numpy()[boxes.frame] + "/" + track.where(track != ""))
    copies = np.concatenate([_links(key) for key in (frames.digest, frames.image.map(_original), original)])
    near, groups = pictures.links(), _links(frames.group)
    links = np.r_[copies, near, _links(video), np.c_[boxes.frame, boxes.frame[tracks]]]
    if not whole_images:  # whole images of like things, such as solar modules, also resemble their median
        links = np.r_[links, pictures.fixed_views(_by_name(frames.image))]
    scenes = components(count, links)

    rarest = boxes.label.iloc[boxes.label.map(boxes.label.value_counts()).argsort(kind="stable")]
    classes = rarest.groupby(boxes.frame).first().reindex(frames.index, fill_value="")
    named = frames.group.where(frames.group != "", video)
    pieces, times, together = scenes.copy(), np.full(count, -1), list(copies[copies[:, 0] != copies[:, 1]])
    unordered, untracked = np.zeros(count, bool), boxes[track == ""]
    for members in _too_large(components(count, np.r_[links, groups]), frames.digest, boxes, given):
        still = _alike(members, len(members) // 2, pictures) or len(pictures.in_one_view(members)) > 0
        if len(set(scenes[members])) > 1 or (named[members].nunique() >= ROLES_WITH_LABELS and all(named[members])):
            pieces[members] = pieces.max() + 1 + named[members].groupby([named[members], scenes[members]]).ngroup()
        else:
            order, guessed = _in_time(members, frames.image, pictures, near, still)
            unordered[members] = guessed and untracked.frame.isin(members).any()
            times[order], pieces[order] = np.arange(len(order)), pieces.max() + 1 + _blocks(classes[order])
            # Boxes may move too far to be followed, so a split that is drawn always leaves them a gap.
            together += _stretches(order, pictures, still, least=int(not whole_images and not given[members].any()))
            tracks = tracks if whole_images else _followed(order, untracked, tracks)
        if not still:  # the camera may come back to a place
            together += list(near[np.isin(near[:, 0], members)])
        elif whole_images and len(set(classes[members]) - {""}) == 1:  # the background gives the class away
            together.append(members)

    whole = np.flatnonzero(times < 0)
    runs = np.repeat(np.arange(len(together)), np.array([*map(len, together)], int))
    views = [(whole, pieces[whole]), tuple(groups.T), (np.concatenate([whole[:0], *together]), runs)]
    things = boxes.assign(thing=scenes[boxes.frame] if whole_images else tracks).drop_duplicates(["label", "thing"])
    return Relations(
        copies=components(count, copies),
        scenes=scenes,
        pieces=pieces,
        units=components(count, np.r_[_links(pd.Series(pieces)), groups]),
        times=times,
        unordered=unordered,
        tracks=tracks,
        views=hstack([_table(rows, columns, count) for rows, columns in views], "csr"),
        objects=_table(boxes.frame, tracks, count),
        single_objects=sorted(
            things.label[~things.label.duplicated(keep=False) & ~things.thing.duplicated(keep=False)]
        ),
    )


def _too_large(scenes: np.ndarray, digests: pd.Series, boxes: pd.DataFrame, given: np.ndarray) -> Iterator[np.ndarray]:
    """The frames of a scene that holds most of the labels, and of the largest of each class that has too few scenes."""
    drawn = boxes.assign(scene=scenes[boxes.frame])[~given[boxes.frame]]
    needed = ROLES_WITH_LABELS - (len(drawn) < len(boxes))
    sizes = drawn.scene.value_counts()
    large = set(sizes.index[sizes > len(drawn) / 2]) if drawn.label.nunique() > 1 else set(sizes.index[:1])
    for _, held in drawn.groupby("label").scene:
        if held.nunique() < needed:
            large.add(held.mode()[0])
    for scene in sorted(large):
        if digests[scenes == scene].nunique() > 1:
            yield np.flatnonzero(scenes == scene)


def _in_time(
    members: np.ndarray, images: pd.Series, pictures: Pictures, near: np.ndarray, still: bool
) -> tuple[np.ndarray, bool]:
    """By name, unless the pictures change far more smoothly in another order.

    Also whether that is a guess. Under a fixed camera, like cars in one place pass for one, so only names that the
    pictures bear out can be trusted.
    """
    by_name, rows = _by_name(images[members]), np.arange(len(members))
    vectors = pictures.foregrounds(members) if still else None

    def change(pairs: np.ndarray) -> np.ndarray:
        alike = pictures.matches(members[pairs]) if vectors is None else np.einsum("ij,ij->i", *vectors[pairs.T])
        return (1 - alike).clip(1e-6)

    near = np.searchsorted(members, near[np.isin(near, members).all(1)])
    pairs = np.r_[near, near if vectors is None else join(vectors, rows, change), np.c_[by_name[:-1], by_name[1:]]]
    pairs = np.unique(np.sort(pairs), axis=0)
    by_content = _walk(csgraph.minimum_spanning_tree(coo_array((change(pairs), pairs.T), (len(rows),) * 2)))
    smooth, named = (np.median(change(np.c_[order[:-1], order[1:]])) for order in (by_content, by_name))
    if smooth < named / 3:
        return members[by_content], still
    later = np.c_[by_name, np.roll(by_name, len(rows) // 8 + 2)]
    return members[by_name], still and named > 0.9 * np.median(change(later))


def _by_name(images: pd.Series) -> np.ndarray:
    """With numbers as numbers."""
    return images.str.replace(r"\d+", lambda number: number[0].zfill(20), regex=True).argsort().to_numpy()


def _walk(tree: csr_array) -> np.ndarray:
    """A tree's nodes from one end to the other, taking in each side branch on the way."""
    end = csgraph.breadth_first_order(tree, 0, directed=False)[0][-1]
    nodes, parents = csgraph.breadth_first_order(tree, end, directed=False)
    sizes = np.ones(len(nodes))
    for node in nodes[:0:-1]:
        sizes[parents[node]] += sizes[node]
    rising = np.argsort(sizes, kind="stable")
    return rising[csgraph.depth_first_order((tree + tree.T)[rising][:, rising].sorted_indices(), len(nodes) - 1)[0]]


def _blocks(classes: pd.Series) -> pd.Series:
    """Equal blocks in time. A class that is in too few of them is cut on its own."""
    blocks = pd.Series(np.arange(len(classes)) * BLOCKS // len(classes), classes.index)
    brief = (blocks.groupby(classes).transform("nunique") < ROLES_WITH_LABELS) & (classes != "")
    alike = classes.groupby(classes)
    return blocks.mask(brief, (alike.ngroup() + 1) * BLOCKS + alike.cumcount() * BLOCKS // alike.transform("size"))


def _alike(order: np.ndarray, lag: int, pictures: Pictures) -> bool:
    """Whether frames this far apart are mostly near-copies."""
    return np.median(pictures.matches(np.c_[order[:-lag], order[lag:]][:: len(order) // 40 + 1])) > 0


def _stretches(order: np.ndarray, pictures: Pictures, still: bool, least: int) -> list[np.ndarray]:
    """Overlapping runs of frames, each as long as the gap that must lie between two roles."""
    lags = np.unique(np.geomspace(1, len(order) // 2, 16).astype(int))
    change = np.array([pictures.distances(np.c_[order[:-lag], order[lag:]]).mean() for lag in lags])
    changed = change >= 0.75 * change.max() if still else [not _alike(order, lag, pictures) for lag in lags]
    reach = max(least, lags[np.argmax(changed)] - still)  # how long the picture stays much the same
    ample = min(12 * reach, GAP_SHARE * len(order))  # things stay in view far longer than in place
    gap = int(max(reach if still else CROSSING * reach, ample))
    return [order[start : start + gap + 1] for start in range(0, len(order), gap // 8 + 1)]


def _followed(order: np.ndarray, boxes: pd.DataFrame, tracks: np.ndarray) -> np.ndarray:
    """`tracks`, where a box also continues the nearest of its class in the frame before, if the two overlap."""
    corners, labels, rows = boxes[CORNERS].to_numpy(), boxes.label.to_numpy(), boxes.groupby("frame").indices
    centres, sizes = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    tracks, steps = tracks.copy(), [rows[frame] for frame in order if frame in rows]
    for before, now in pairwise(steps):
        apart = (np.abs(centres[now, None] - centres[before]) / sizes[before]).max(2)
        apart[labels[now, None] != labels[before]] = np.inf
        nearest = apart.argmin(1)
        continued = (apart.min(1) < 1) & (apart.argmin(0)[nearest] == np.arange(len(now)))
        tracks[boxes.index[now[continued]]] = tracks[boxes.index[before[nearest[continued]]]]
    return tracks


def _original(image: str) -> str:
    """Roboflow names its augmented variants ORIGINAL.rf.HASH.jpg. A class's folder tells like names apart."""
    if not (variant := re.search(r"([^/]+)\.rf\.[0-9a-f]{32}\.\w+$", image)):
        return ""
    return "/".join([*(name for name in folders(image) if not split_named(name)), variant[1]])


def _optional(table: pd.DataFrame, column: str) -> pd.Series:
    return table.get(column, pd.Series("", table.index, str)).fillna("")


def _firsts(keys: pd.Series) -> np.ndarray:
    """The first row with each row's key. An empty key is a row's own."""
    rows = pd.Series(np.arange(len(keys)), keys.index)
    return rows.groupby(keys.where(keys != "")).transform("first").fillna(rows).to_numpy(int)


def _links(keys: pd.Series) -> np.ndarray:
    return np.c_[np.arange(len(keys)), _firsts(keys)]


def _table(rows: np.ndarray, columns: np.ndarray, count: int) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)), (count, columns.max(initial=0) + 1))
