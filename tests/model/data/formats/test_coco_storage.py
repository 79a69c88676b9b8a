from model.data.discovery.open import open_dataset
from tests.support.label_samples import SINGLE_IMAGE_DATASETS


def test_only_set_class_documents_changes_how_rows_are_parsed(make_dataset):
    storage = open_dataset(make_dataset(SINGLE_IMAGE_DATASETS["coco"])).storage
    key = storage.get_document_key("a.jpg")
    class_lists = {storage.class_list_keys[0]: b'[{"id": 1, "name": "dog"}]'}

    def parse_class_name():
        return storage.get_codec(key).parse_document(storage.read_document(key)).parsed_rows[0].class_key

    assert storage.parse_class_lists(class_lists) == ["dog"]
    assert parse_class_name() == "cat"
    storage.set_class_documents(class_lists)
    assert parse_class_name() == "dog"
