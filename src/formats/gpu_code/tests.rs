//! Containers written here from their specifications, with the sizes and padding that real ones rarely have.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::container::{BUNDLE_MAGIC, COMPRESSED_MAGIC, FATBIN_MAGIC, OFFLOAD_BINARY_MAGIC};
use super::{find, visit};

/// An NVIDIA model number, which all three formats can carry, and contents of no known format.
type Image = (usize, Vec<u8>);

fn numbers(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn write_bundle(images: &[Image]) -> Vec<u8> {
    let ids =
        Vec::from_iter(images.iter().map(|(model, _)| format!("openmp-nvptx64-nvidia-cuda--sm_{model}")));
    let mut bytes = [BUNDLE_MAGIC, &numbers(&[images.len()])].concat();
    let mut offset = bytes.len() + ids.iter().map(|id| 24 + id.len()).sum::<usize>();
    for (id, (_, contents)) in ids.iter().zip(images) {
        bytes.extend(numbers(&[offset, contents.len(), id.len()]).into_iter().chain(id.bytes()));
        offset += contents.len();
    }
    bytes.extend(images.iter().flat_map(|(_, contents)| contents));
    bytes
}

fn write_compressed(images: &[Image], version: u8) -> Vec<u8> {
    let plain = write_bundle(images);
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&plain).unwrap();
    let data = encoder.finish().unwrap();
    let sizes = match version {
        1 => numbers(&[plain.len()])[..4].to_vec(),
        2 => numbers(&[(24 + data.len()) | plain.len() << 32]),
        _ => numbers(&[32 + data.len(), plain.len()]),
    };
    [COMPRESSED_MAGIC, &[version, 0, 0, 0], &sizes, &[0; 8], &data].concat()
}

fn write_fatbin(images: &[Image]) -> Vec<u8> {
    let entry = |(model, contents): &Image| {
        [&numbers(&[2 | 64 << 32, contents.len(), 0, model << 32, 0, 0, 0, 0]), &contents[..]].concat()
    };
    let entries = Vec::from_iter(images.iter().flat_map(entry));
    [FATBIN_MAGIC, &[1, 0, 16, 0], &numbers(&[entries.len()]), &entries].concat()
}

fn write_offload_binary((model, contents): &Image) -> Vec<u8> {
    let strings = format!("arch\0sm_{model}\0");
    let start = 88 + strings.len();
    let fields = numbers(&[start + contents.len(), 32, 40, 0, 72, 1, start, contents.len(), 88, 93]);
    [OFFLOAD_BINARY_MAGIC, &[1, 0, 0, 0], &fields, strings.as_bytes(), contents].concat()
}

/// Containers joined as a linker joins them, and all the images in them.
fn section() -> impl Strategy<Value = (Vec<u8>, Vec<Image>)> {
    let contents = prop::collection::vec(any::<u8>(), 0..40).prop_map(|bytes| [vec![b'?'], bytes].concat());
    let container = (0..6_u8, prop::collection::vec((30..130_usize, contents), 1..4), 0..9_usize);
    prop::collection::vec(container, 1..5).prop_map(|containers| {
        let write = |(format, images, padding): &(u8, Vec<Image>, usize)| {
            let bytes = match format {
                0 => write_bundle(images),
                1..=3 => write_compressed(images, *format),
                4 => write_fatbin(images),
                _ => images.iter().flat_map(write_offload_binary).collect(),
            };
            [bytes, vec![0; *padding]].concat()
        };
        let bytes = containers.iter().flat_map(write).collect();
        (bytes, containers.into_iter().flat_map(|(_, images, _)| images).collect())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn joined_containers_give_every_image_in_order((bytes, images) in section()) {
        let mut found = Vec::new();
        visit(&bytes, &mut |object, contents| found.push((object.arch, contents.to_vec()))).unwrap();
        let expected = images.into_iter().map(|(model, contents)| (format!("sm_{model}"), contents));
        prop_assert_eq!(found, Vec::from_iter(expected));
    }

    #[test]
    fn a_section_cut_short_gives_whole_images_or_an_error((bytes, images) in section(), cut: Index) {
        for (object, (_, contents)) in find(&bytes[..cut.index(bytes.len())]).iter().flatten().zip(images) {
            prop_assert_eq!(object.size, contents.len());
        }
    }
}
