//! The properties that open a resource to others, apart from policies and security group rules.

use super::FactSource::{self, SchemaProperty};
use Exposes::{AnyValue, If, Limit, Unless};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposes {
    /// With one of these values.
    If(&'static [&'static str]),
    /// With any value but these, or when one of these is dropped.
    Unless(&'static [&'static str]),
    /// Each value grants something.
    AnyValue,
    /// Each value forbids something, so changing or dropping it exposes.
    Limit,
}

/// A type's properties, by dotted name. A name passes through lists.
pub fn of(type_name: &str) -> impl Iterator<Item = (&'static str, Exposes)> {
    EXPOSURES
        .iter()
        .filter(move |(owner, ..)| *owner == type_name)
        .map(|(_, name, exposes, _)| (*name, *exposes))
}

#[rustfmt::skip]
pub(super) static EXPOSURES: &[(&str, &str, Exposes, FactSource)] = &[
    ("AWS::AmazonMQ::Broker", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::ApiGateway::Method", "AuthorizationType", Unless(&["AWS_IAM", "CUSTOM", "COGNITO_USER_POOLS"]), SchemaProperty),
    ("AWS::ApiGatewayV2::Route", "AuthorizationType", Unless(&["AWS_IAM", "CUSTOM", "JWT"]), SchemaProperty),
    ("AWS::Cognito::IdentityPool", "AllowUnauthenticatedIdentities", If(&["true"]), SchemaProperty),
    ("AWS::Cognito::IdentityPoolRoleAttachment", "Roles", AnyValue, SchemaProperty),
    ("AWS::DMS::ReplicationInstance", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::EC2::SnapshotBlockPublicAccess", "State", Limit, SchemaProperty),
    ("AWS::EC2::Subnet", "MapPublicIpOnLaunch", If(&["true"]), SchemaProperty),
    ("AWS::EC2::VPCBlockPublicAccessExclusion", "InternetGatewayExclusionMode", AnyValue, SchemaProperty),
    ("AWS::EC2::VPCBlockPublicAccessOptions", "InternetGatewayBlockMode", Limit, SchemaProperty),
    ("AWS::ECS::Service", "NetworkConfiguration.AwsvpcConfiguration.AssignPublicIp", If(&["ENABLED"]), SchemaProperty),
    ("AWS::EKS::Cluster", "ResourcesVpcConfig.EndpointPublicAccess", Unless(&["false"]), SchemaProperty),
    ("AWS::ElasticLoadBalancingV2::LoadBalancer", "Scheme", Unless(&["internal"]), SchemaProperty),
    ("AWS::IAM::InstanceProfile", "Roles", AnyValue, SchemaProperty),
    ("AWS::IAM::Role", "PermissionsBoundary", Limit, SchemaProperty),
    ("AWS::IAM::User", "Groups", AnyValue, SchemaProperty),
    ("AWS::IAM::User", "PermissionsBoundary", Limit, SchemaProperty),
    ("AWS::IAM::UserToGroupAddition", "GroupName", AnyValue, SchemaProperty),
    ("AWS::IAM::UserToGroupAddition", "Users", AnyValue, SchemaProperty),
    ("AWS::ImageBuilder::DistributionConfiguration", "Distributions.AmiDistributionConfiguration.LaunchPermissionConfiguration", AnyValue, SchemaProperty),
    ("AWS::Lambda::LayerVersionPermission", "Principal", AnyValue, SchemaProperty),
    ("AWS::Lambda::Url", "AuthType", If(&["NONE"]), SchemaProperty),
    ("AWS::Lightsail::Database", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::Neptune::DBInstance", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::NeptuneGraph::Graph", "PublicConnectivity", If(&["true"]), SchemaProperty),
    ("AWS::RDS::DBCluster", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::RDS::DBInstance", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::RDS::DBShardGroup", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::Redshift::Cluster", "IamRoles", AnyValue, SchemaProperty),
    ("AWS::Redshift::Cluster", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::RedshiftServerless::Workgroup", "PubliclyAccessible", If(&["true"]), SchemaProperty),
    ("AWS::S3::AccessPoint", "PublicAccessBlockConfiguration.BlockPublicAcls", Unless(&["true"]), SchemaProperty),
    ("AWS::S3::AccessPoint", "PublicAccessBlockConfiguration.BlockPublicPolicy", Unless(&["true"]), SchemaProperty),
    ("AWS::S3::AccessPoint", "PublicAccessBlockConfiguration.IgnorePublicAcls", Unless(&["true"]), SchemaProperty),
    ("AWS::S3::AccessPoint", "PublicAccessBlockConfiguration.RestrictPublicBuckets", Unless(&["true"]), SchemaProperty),
    ("AWS::S3::Bucket", "AccessControl", If(&["PublicRead", "PublicReadWrite", "AuthenticatedRead"]), SchemaProperty),
    ("AWS::S3::Bucket", "PublicAccessBlockConfiguration.BlockPublicAcls", Unless(&["true"]), SchemaProperty),
    ("AWS::S3::Bucket", "PublicAccessBlockConfiguration.BlockPublicPolicy", Unless(&["true"]), SchemaProperty),
    ("AWS::S3::Bucket", "PublicAccessBlockConfiguration.IgnorePublicAcls", Unless(&["true"]), SchemaProperty),
    ("AWS::S3::Bucket", "PublicAccessBlockConfiguration.RestrictPublicBuckets", Unless(&["true"]), SchemaProperty),
    ("AWS::Timestream::InfluxDBInstance", "PubliclyAccessible", If(&["true"]), SchemaProperty),
];
