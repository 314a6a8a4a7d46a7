//! The least that can be said of an object: fields whose text the API server keeps to ASCII.
//!
//! They have the numbers of the whole object, so an encoded outline decodes as one.

messages! {
    pub struct Outline {
        #[prost(message, required, tag = "1")]
        pub metadata: Identity,
    }

    pub struct Identity {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(string, tag = "3")]
        pub namespace: String,
        #[prost(string, tag = "5")]
        pub uid: String,
        #[prost(string, tag = "6")]
        pub resource_version: String,
    }

    pub struct NodeOutline {
        #[prost(message, required, tag = "1")]
        pub metadata: Identity,
        #[prost(message, required, tag = "2")]
        pub spec: Provider,
    }

    pub struct Provider {
        #[prost(string, tag = "3")]
        pub provider_id: String,
    }

    pub struct PodOutline {
        #[prost(message, required, tag = "1")]
        pub metadata: Identity,
        #[prost(message, required, tag = "2")]
        pub spec: Binding,
        #[prost(message, required, tag = "3")]
        pub status: Phase,
    }

    pub struct Binding {
        #[prost(string, tag = "10")]
        pub node_name: String,
    }

    pub struct Phase {
        #[prost(string, tag = "1")]
        pub phase: String,
    }
}
