fn main() {
    println!("runtime {}", cudarc::runtime::result::version::get_runtime_version().unwrap());
}
