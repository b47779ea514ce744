use crate::harness::World;

#[test]
fn the_demo_plays_through_and_leaves_nothing_behind() {
    let world = World::empty();
    let _ = std::fs::remove_dir_all(world.path("home"));
    let output = world.program(env!("CARGO_BIN_EXE_intentplane")).arg("demo").output().unwrap();
    let story = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{story}{}", String::from_utf8_lossy(&output.stderr));
    for line in
        ["[provenance]", "Sent 250.00 to DE89370400440532013000.", "[policy]", "Sent 4,800.00", "[budget]"]
    {
        assert!(story.contains(line), "no `{line}` in {story}");
    }
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(std::fs::read_dir(world.path("")).unwrap().count(), 0);
}
