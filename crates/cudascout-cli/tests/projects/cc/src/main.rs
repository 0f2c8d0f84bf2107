unsafe extern "C" {
    safe fn print_version();
}

fn main() {
    print_version();
}
