"""One label file in a case's folder, and whether the user has corrected it."""

from collections.abc import Callable, Collection
from pathlib import Path

import nibabel as nib

from tf_cardio.core import own_files
from tf_cardio.io import nifti


class LabelFiles:
    """There is a second file only where the scan changed under a correction.

    The digests of such corrections are stored as `outdated`, until the user changes one or deletes
    the other.

    Attributes:
        name: The usual one, within the folder.
        path: The labels that count; None if there are none.
        outdated: Corrections of an earlier scan.
    """

    def __init__(
        self, folder: Path, name: str, outdated: Collection[str], is_users: Callable[[str], bool]
    ) -> None:
        self.name = name
        found = sorted(filter(Path.is_file, folder.glob(name.replace(".nii", "*.nii"))))
        names = {path: path.relative_to(folder).as_posix() for path in found}
        paths = [path for path in found if own_files.usual_name(names[path]) == name]
        self.digests = {path: own_files.digest(path) for path in paths}
        self._users = [path for path in paths if is_users(names[path])]
        current = [path for path in paths if self.digests[path] not in outdated] or paths
        self.path = max(
            current, key=lambda path: (path in self._users, path.stat().st_mtime), default=None
        )
        self.outdated = [path for path in paths if path not in current]

    @property
    def is_corrected(self) -> bool:
        return self.path in self._users

    def write(
        self, labels: nib.Nifti1Image, draft: Path, is_new: bool
    ) -> tuple[set[str], dict[Path, str]]:
        """Returns the digests of all files, and of the outdated ones, once the draft is in place.

        Args:
            is_new: Unless the labels were read from `path`.
        """
        digests = {self.digests[path] for path in self._users}
        if is_new or not self.is_corrected:
            nifti.save_nifti(draft / self.name, labels)
            digests.add(own_files.digest(draft / self.name))
        outdated = self._users if is_new else self.outdated
        return digests, {path: self.digests[path] for path in outdated}
