mod cuda {
    unsafe extern "C" {
        pub safe fn probe() -> i32;
    }
}

#[pyo3::pymodule]
mod probe {
    #[pyo3::pyfunction]
    fn probe() -> i32 {
        super::cuda::probe()
    }
}
