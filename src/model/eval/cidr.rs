//! The arithmetic of `Fn::Cidr`.

use ipnet::IpNet;

const MAX_COUNT: usize = 256;

/// The first `count` subnets with `host_bits` bits each. An error does not repeat the block.
pub(super) fn subnets(block: &str, count: &str, host_bits: &str) -> Result<Vec<String>, String> {
    let block: IpNet = block.trim().parse().map_err(|_| "needs an address block, such as 10.0.0.0/16")?;
    let count = count.trim().parse().ok().filter(|count| (1..=MAX_COUNT).contains(count));
    let count = count.ok_or_else(|| format!("needs a count from 1 to the limit of {MAX_COUNT}"))?;
    let host_bits: u8 = host_bits.trim().parse().map_err(|_| "needs a whole number of host bits")?;
    let prefix = block.max_prefix_len().checked_sub(host_bits);
    let all = prefix.and_then(|prefix| block.trunc().subnets(prefix).ok());
    let all = all.ok_or("asks for subnets that are larger than the block")?;
    let found: Vec<_> = all.take(count).map(|subnet| subnet.to_string()).collect();
    if found.len() < count {
        return Err(format!("asks for more subnets than the {} that fit in the block", found.len()));
    }
    Ok(found)
}
