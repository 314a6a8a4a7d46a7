use windlass_agreement::Subject;

fn agree(subject: Subject) {
    let report = windlass_agreement::compare(1, subject, 400, |_| ()).unwrap();
    println!("{report}");
    assert_eq!(report.disagreements.len(), 0);
    assert_eq!(report.one_sided_filters(), Vec::<String>::new());
}

#[test]
fn fit_agrees_with_kube_scheduler_and_every_filter_has_its_say() {
    agree(Subject::General);
}

#[test]
fn the_allocator_agrees_with_kube_scheduler() {
    agree(Subject::Devices);
}
