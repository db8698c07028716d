from headrace.savepoint import Savepoint, SavepointWriter, list_savepoints
from support.backends import on
from support.checkpointed import keeping


@on("filesystem", "rocksdb-cramped")
def test_a_remote_checkpoint_is_read_exported_and_repaired(remote, tmp_path):
    with keeping([(n, -n) for n in range(500)], tmp_path, remote):
        pass
    saved = Savepoint(f"{remote}/keeping")
    assert [each.path for each in list_savepoints(remote)] == [saved.path]
    assert (saved.verify(), saved.lookup("keep", 77)[0].value) == ([], -77)
    assert saved.export(f"{remote}/kept.parquet", "keep") == 500
    writer = SavepointWriter(saved)
    writer.put("keep", "kept", 77, "mended")
    writer.write(f"{remote}/mended")
    assert Savepoint(f"{remote}/mended").lookup("keep", 77)[0].value == "mended"
