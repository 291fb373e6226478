use fanview::{Budget, Checkpoint, Retry, branch};

async fn ask(prompt: String) -> anyhow::Result<usize> {
    tokio::time::sleep(std::time::Duration::from_millis(100)).await; // your model's API here
    branch::count("tokens", 150); // what the reply says that it used
    Ok(prompt.len())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let api = Budget::new().auto_limit(64).units_per_minute("tokens", 90_000);
    let evaluation = fanview::fan_out((1..=200).map(|n| format!("What is {n} squared?")))
        .label(String::clone)
        .budget(&api)
        .retry(Retry::exponential(3))
        .checkpoint(Checkpoint::open("scores.jsonl")?)
        .run(ask);
    let scores = fanview::watch(evaluation).drain_on_quit().await?;
    println!("{} prompts scored {}", scores.len(), scores.iter().sum::<usize>());
    Ok(())
}
