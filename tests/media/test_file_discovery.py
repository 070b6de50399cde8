from callguard.media.file_discovery import find_media_files


def test_symlinked_directories_are_followed_once_and_skipped_entries_are_counted(tmp_path):
    root, elsewhere = tmp_path / "root", tmp_path / "elsewhere"
    for path in (root / "a.MP4", root / "notes.txt", root / ".hidden.jpg", root / ".git/x.jpg", elsewhere / "b.jpg"):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    (root / "link").symlink_to(elsewhere)
    (elsewhere / "cycle").symlink_to(root)
    discovery = find_media_files([str(root)])
    assert (discovery.sources, discovery.skipped_count) == ([str(root / "a.MP4"), str(root / "link/b.jpg")], 3)


def test_files_and_empty_directories_stay_in_the_list(tmp_path):
    names = ["missing.txt", str(tmp_path)]
    assert find_media_files(names).sources == names
