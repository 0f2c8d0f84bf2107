//! The clients for Amazon S3, Google Cloud Storage and Azure Blob Storage. Each takes its endpoint
//! and credentials from its cloud's own environment variables.

use std::path::PathBuf;
use std::str::FromStr;

use cudascout_base::System;
use ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ObjectStore, RetryConfig};

use super::http_client::Connector;
use crate::problem::Problem;
use crate::settings::{Cloud, check_value};

/// The credentials that are read from a profile of the AWS CLI. `object_store` uses the same names.
const PROFILE_KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
/// The settings besides credentials that are read from a profile of the AWS CLI, such as the
/// region.
const PROFILE_SETTINGS: [&str; 2] = ["region", "endpoint_url"];
/// If any of these variables is set, a profile's credentials are ignored, as the AWS CLI does too.
const AWS_LOGINS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"];
/// The variables that the Azure CLI uses for two settings, which `object_store` names differently.
const AZURE_ALIASES: [(&str, AzureConfigKey); 2] = [
    ("AZURE_STORAGE_ACCOUNT", AzureConfigKey::AccountName),
    ("AZURE_STORAGE_KEY", AzureConfigKey::AccessKey),
];

pub fn open(
    cloud: Cloud,
    bucket: &str,
    connector: Connector,
    retries: RetryConfig,
    system: &System,
) -> Result<Box<dyn ObjectStore>, Problem> {
    Ok(match cloud {
        Cloud::Amazon => {
            let mut builder = AmazonS3Builder::new();
            for (key, value) in aws_profile(system)?.into_iter().chain(variables(cloud, system)) {
                builder = builder.with_config(key, value);
            }
            let builder = builder.with_bucket_name(bucket).with_retry(retries);
            Box::new(builder.with_http_connector(connector).build()?)
        }
        Cloud::Google => {
            let mut builder = GoogleCloudStorageBuilder::new();
            for (key, value) in variables(cloud, system) {
                builder = builder.with_config(key, value);
            }
            let builder = builder.with_bucket_name(bucket).with_retry(retries);
            Box::new(builder.with_http_connector(connector).build()?)
        }
        Cloud::Azure => {
            let mut builder = MicrosoftAzureBuilder::new();
            let aliases =
                AZURE_ALIASES.iter().filter_map(|(name, key)| Some((*key, system.text_var(name)?)));
            for (key, value) in aliases.chain(variables(cloud, system)) {
                builder = builder.with_config(key, value);
            }
            let builder = builder.with_container_name(bucket).with_retry(retries);
            Box::new(builder.with_http_connector(connector).build()?)
        }
    })
}

/// Returns the cloud's environment variables that `object_store` recognises, as its config keys and
/// values.
fn variables<Key: FromStr>(cloud: Cloud, system: &System) -> Vec<(Key, String)> {
    let setting =
        |name: &String| Some((name.to_ascii_lowercase().parse().ok()?, system.text_var(name)?));
    system.vars_named(cloud.variable_prefix()).iter().filter_map(setting).collect()
}

/// Returns the selected profile's settings from the files in `~/.aws`, which `object_store` does
/// not read itself.
fn aws_profile(system: &System) -> Result<Vec<(AmazonS3ConfigKey, String)>, Problem> {
    let profile = system.text_var("AWS_PROFILE").filter(|name| name != "default");
    let section_in_config = profile.as_ref().map(|name| format!("profile {name}"));
    let has_login = AWS_LOGINS.iter().any(|name| system.var(name).is_some());
    let has_region = system.var("AWS_DEFAULT_REGION").is_some();
    let is_wanted = |name: &str| {
        PROFILE_KEYS.contains(&name) && !has_login
            || PROFILE_SETTINGS.contains(&name) && !(name == "region" && has_region)
    };

    let mut found = Vec::new();
    for (variable, file, section) in [
        ("AWS_CONFIG_FILE", "config", &section_in_config),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials", &profile),
    ] {
        let default_path = || system.home().map(|home: PathBuf| home.join(".aws").join(file));
        let path = system.path_var(variable).or_else(default_path);
        let Some(file) = path.and_then(|path| Ini::load_from_file_noescape(path).ok()) else {
            continue;
        };
        let properties = file.section(Some(section.as_deref().unwrap_or("default")));
        for (name, value) in properties.into_iter().flatten().filter(|(name, _)| is_wanted(name)) {
            check_value(name, value)
                .map_err(|error| Problem::Local(format!("in the AWS profile, {error}")))?;
            found.push((name.parse()?, value.to_owned()));
        }
    }

    let has_keys = found.iter().any(|(key, _)| *key == AmazonS3ConfigKey::AccessKeyId);
    match profile {
        Some(name) if !has_login && !has_keys => Err(Problem::Local(format!(
            "the AWS profile `{name}` has no access keys; set the variables that \
             `aws configure export-credentials --format env` prints"
        ))),
        _ => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::{Machine, scratch, write};

    use super::*;

    #[test]
    fn a_profile_gives_keys_unless_the_variables_have_a_login() {
        let home = scratch();
        write(
            home.path().join(".aws/config"),
            "[default]\nregion = a\n[profile ci]\nregion=b\n[profile sso]\n",
        );
        write(home.path().join(".aws/credentials"), "[ci]\r\naws_access_key_id = id\r\n");
        let system = Machine::linux().system().with_var("HOME", home.path());
        let values = |system: System| {
            aws_profile(&system).map(|all| Vec::from_iter(all.into_iter().map(|(_, value)| value)))
        };

        let with_profile = |name| system.clone().with_var("AWS_PROFILE", name);
        assert_eq!(values(system.clone()).unwrap(), ["a"]);
        assert_eq!(values(with_profile("ci")).unwrap(), ["b", "id"]);
        assert_eq!(
            values(with_profile("ci").with_var("AWS_ACCESS_KEY_ID", "other")).unwrap(),
            ["b"]
        );
        assert!(values(with_profile("sso")).is_err());
    }
}
