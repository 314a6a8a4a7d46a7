//! Whether the page can be read: on a phone, in both themes, and over several days.

use anyhow::Result;
use serde_json::json;
use windlass_engine::{Decision, Observer};
use windlass_model::{Timestamp, fixtures};
use windlass_testbed::Tab;

use crate::workers;

/// The texts whose contrast is under 4.5 to 1. A tile is judged by the colour of its filled part.
const FAINT: &str = r"(() => {
  const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const luminance = (layers) => {
    for (const colour of layers) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
      .map((it) => it / 255).map((it) => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (it) => {
    if (!it) return ['white'];
    const {backgroundColor, backgroundImage} = getComputedStyle(it);
    return [...behind(it.parentElement), backgroundColor, ...(backgroundImage.match(/color\(.*?\)/) ?? [])];
  };
  const hasText = (it) => [...it.childNodes].some((it) => it.nodeType === 3 && it.data.trim());
  const texts = [...document.body.querySelectorAll('*')].filter((it) => hasText(it) && it.checkVisibility());
  const contrast = (it) => {
    const [back, front] = [luminance(behind(it)), luminance([...behind(it), getComputedStyle(it).color])];
    return Math.max(back / front, front / back);
  };
  return texts.length < 50 ? ['too few'] : texts.filter((it) => contrast(it) < 4.5).map((it) => `${it.className} ${it.innerText} ${contrast(it)}`);
})()";

#[test]
fn every_text_has_contrast_in_both_themes_and_the_theme_is_remembered() -> Result<()> {
    let site = workers(3)?;
    let mut tab = Tab::open(&format!("{}#node=node-1", site.url))?;
    tab.wait_for_text("#sheet", "has no controller")?;
    tab.wait_for_text("#teams", "Total")?;
    // Every tone, though this cluster has few of them.
    tab.eval(
        "for (const tone of ['needed', 'held', 'unneeded', 'starting', 'unready', 'other']) {
           const add = (parent, kind) => parent.appendChild(Object.assign(document.createElement('p'), {className: `${kind} ${tone}`, textContent: 'text'}));
           const verdict = add(document.querySelector('main'), 'verdict');
           ['badge', 'note', 'fix'].forEach((it) => add(verdict, it));
           add(document.querySelector('.tiles'), 'tile').style.setProperty('--fill', '100%');
         }",
    )?;
    for _ in 0..2 {
        tab.click("#theme")?;
        assert_eq!(tab.eval(FAINT)?, json!([]));
    }

    tab.click("#theme")?;
    let chosen = tab.eval("window.old = true; document.documentElement.dataset.theme")?;
    tab.call("Page.reload", json!({}))?;
    tab.wait_for(&format!("!window.old && document.documentElement?.dataset.theme === {chosen}"))
}

#[test]
fn a_phone_shows_pending_pods_first_and_whole_pod_names_beside_long_requests() -> Result<()> {
    let mut site = workers(1)?;
    let size =
        "cpu=64,memory=512Gi,nvidia.com/gpu=8,vpc.amazonaws.com/efa=4,ephemeral-storage=900Gi";
    site.cluster.put(fixtures::node("gpu-1", size).into());
    site.cluster.put(fixtures::pod("trainer-0", size).on("gpu-1").into());
    site.pass();
    let mut tab = Tab::open(&site.url)?;
    tab.resize(360, 740)?;
    tab.wait_for_text("#devices", "8 of 8 requested, on 1 node")?;
    assert_eq!(tab.eval("waiting.offsetTop < charts.offsetTop")?, true);
    assert_eq!(tab.eval("document.documentElement.scrollWidth <= innerWidth")?, true);

    tab.click("a.tile[data-key=gpu-1]")?;
    tab.wait_for_text("#sheet", "default/trainer-0")?;
    let one_line = "document.querySelector('#sheet a[href*=trainer]').offsetHeight < 25";
    assert_eq!(tab.eval(&format!("{one_line} && sheet.scrollWidth <= sheet.clientWidth"))?, true);
    Ok(())
}

#[test]
fn times_have_their_date_once_there_is_more_than_one_day() -> Result<()> {
    let mut site = workers(1)?;
    site.board.decided(Timestamp::constant(1_767_225_660, 0), &Decision::CloudReadable);
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for("document.querySelector('#decisions time')?.innerText === '00:01:00'")?;
    (0..24 * 60).for_each(|_| site.pass());
    tab.wait_for_text("#decisions time", "2026-01-01 00:01:00")?;
    tab.wait_for_text("#charts", "2026-01-02 00:01:00")
}
