//! What the operator does, and when.

use std::time::Duration;

use windlass_model::Pause;

use super::{
    error::Result,
    field::Field,
    groups, limits,
    manifest::{KINDS, Reader, model_kind},
    members::Members,
    references::References,
};
use crate::{Manifest, Step};

pub struct Changes<'a> {
    pub reader: &'a mut Reader,
    pub known: &'a mut References,
}

type Read<'a> = fn(&mut Changes<'a>, &Field<'_>) -> Result<Vec<Step>>;

/// The headings that changes put into the timeline, in order of time.
pub fn captions(header: &Field<'_>) -> Result<Vec<(Duration, String)>> {
    let given = header.each("changes", |entry| {
        let caption = entry.optional("caption", Field::text)?.map(|text| text.trim().to_owned());
        Ok(Some(entry.required("at")?.duration()?).zip(caption))
    })?;
    let mut captions: Vec<_> = given.into_iter().flatten().collect();
    captions.sort_by_key(|(at, _)| *at);
    Ok(captions)
}

impl<'a> Changes<'a> {
    const KINDS: [(&'static str, Read<'a>); 12] = [
        ("apply", Self::apply),
        ("delete", Self::delete),
        ("scale", Self::scale),
        ("cordon", |this, field| this.cordon(field, true)),
        ("uncordon", |this, field| this.cordon(field, false)),
        ("annotate", Self::annotate),
        ("taint", |this, field| this.taint(field, true)),
        ("untaint", |this, field| this.taint(field, false)),
        ("pause", Self::pause),
        ("resize", Self::resize),
        ("define", Self::define),
        ("newImage", Self::new_image),
    ];

    /// They are read in order of time, so that each can refer to what earlier ones made.
    pub fn read(&mut self, header: &Field<'_>) -> Result<Vec<(Duration, Step)>> {
        let mut entries = header.each("changes", |entry| {
            let (read, body) = entry.one_of(&["at", "caption"], &Self::KINDS)?;
            Ok((entry.required("at")?.duration()?, read, body))
        })?;
        entries.sort_by_key(|(at, ..)| *at);
        let mut changes = Vec::new();
        for (at, read, body) in entries {
            changes.extend(read(self, &body)?.into_iter().map(|step| (at, step)));
        }
        Ok(changes)
    }

    fn apply(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        if field.node.is_null() {
            return Err(field.error("needs a manifest, or a list of them"));
        }
        let mut items = Vec::new();
        self.reader.read(field, &mut items)?;
        for item in &mut items {
            self.reader.admit(item);
            self.known.redirect(item);
            if let Some(stand_in) =
                self.known.stand_in(&item.key).filter(|_| item.kind == "Deployment")
                && let Manifest::Workload(workload) = &mut item.manifest
            {
                (item.key, workload.name) = (stand_in.clone(), stand_in.name.clone());
            }
            self.known.add_item(item)?;
        }
        Ok(items.into_iter().map(|item| Step::Apply(item.manifest)).collect())
    }

    fn delete(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        field.allow(&["kind", "name"])?;
        let kinds: Vec<_> = KINDS
            .iter()
            .filter_map(|(name, _)| Some((*name, (*name, model_kind(name)?))))
            .collect();
        let (kind_name, kind) = field.required("kind")?.choice("kind", &kinds)?;
        let key = self.known.object(kind_name, &field.required("name")?)?;
        if kind.owner().is_some() {
            self.known.scale(&key, 0, field)?;
        }
        Ok(vec![Step::Delete(kind, key)])
    }

    fn scale(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        field.allow(&["workload", "replicas"])?;
        let workload = self.known.workload(&field.required("workload")?)?;
        let given = field.required("replicas")?;
        let replicas = given.integer(0..=limits::PODS)?;
        self.known.scale(&workload, replicas, &given)?;
        Ok(vec![Step::Scale { workload, replicas }])
    }

    fn cordon(&mut self, field: &Field<'_>, cordoned: bool) -> Result<Vec<Step>> {
        field.allow(&["node", "group"])?;
        Ok(vec![Step::Cordon { node: self.known.node(field)?, cordoned }])
    }

    fn annotate(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        field.allow(&["node", "group", "key", "value"])?;
        Ok(vec![Step::Annotate {
            node: self.known.node(field)?,
            key: field.required("key")?.name()?,
            value: field.optional("value", Field::text)?.map(Into::into),
        }])
    }

    fn taint(&mut self, field: &Field<'_>, on: bool) -> Result<Vec<Step>> {
        field.allow(&["node", "group", "taint"])?;
        let taint = groups::taint(&field.required("taint")?)?;
        Ok(vec![Step::Taint { node: self.known.node(field)?, taint, on }])
    }

    fn pause(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        let brakes = [("scale-down", Pause::ScaleDown), ("all", Pause::All), ("none", Pause::None)];
        Ok(vec![Step::Pause(field.choice("pause", &brakes)?)])
    }

    fn resize(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        field.allow(&["group", "size"])?;
        Ok(vec![Step::Resize {
            group: self.known.group(&field.required("group")?)?,
            desired: field.required("size")?.integer(0..=limits::NODES)?,
        }])
    }

    fn new_image(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        field.allow(&["group"])?;
        Ok(vec![Step::NewImage(self.known.group(&field.required("group")?)?)])
    }

    fn define(&mut self, field: &Field<'_>) -> Result<Vec<Step>> {
        if let Some(members) = field.get("instances").or_else(|| field.get("nodeSelector")) {
            return Err(members.error("can only be given at the start"));
        }
        let spec = groups::read(field, &mut Members::default())?;
        self.known.add_group(&spec, field)?;
        Ok(vec![Step::Define(spec.into())])
    }
}
