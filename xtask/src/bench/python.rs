use cudascout_testkit::bare_command;
use cudascout_testkit::fixtures::WHEELS_13;

use super::find::CASES;
use super::measure::side_by_side;
use crate::Result;

const ROUNDS: usize = 40;

pub fn run() -> Result {
    let (_, site) = crate::python::wheel("release")?;
    let python = |code: &str| {
        let mut python = bare_command(WHEELS_13.python());
        python.env("PYTHONPATH", &site).args(["-c", code]);
        python
    };
    // Catch the exception for a miss, so that printing a traceback is not timed.
    let ask = |import: String, call: String| {
        python(&format!(
            "{import}\ntry: miss = not {call}\nexcept (LookupError, RuntimeError): miss = True\nraise SystemExit(miss)"
        ))
    };

    println!(
        "| Look-up | cuda-pathfinder | `cudascout` | Faster by | `cudascout.pathfinder` | Faster by |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (kind, name, function, status) in CASES {
        let stand_in = |package| {
            ask(format!("from {package}.pathfinder import {function} as f"), format!("f('{name}')"))
        };
        let own = if kind == "lib" {
            format!("load('{name}')")
        } else {
            format!("find('{kind}', '{name}')")
        };
        let [bare, theirs, own, stand_in] = side_by_side(
            ROUNDS,
            [
                (&mut python("pass"), 0),
                (&mut stand_in("cuda"), status),
                (&mut ask("import cudascout".to_owned(), format!("cudascout.{own}")), status),
                (&mut stand_in("cudascout"), status),
            ],
        )?;
        let [theirs, own, stand_in] =
            [theirs, own, stand_in].map(|cost| cost.millis() - bare.millis());
        println!(
            "| {}: `{kind} {name}` | {theirs:.0} ms | {own:.1} ms | {:.0}× | {stand_in:.1} ms | {:.0}× |",
            if status == 0 { "hit" } else { "miss" },
            theirs / own,
            theirs / stand_in,
        );
    }
    Ok(())
}
