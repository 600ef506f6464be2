//! The options that say which of a file's columns is which.

use decigate_workbench::labels::{Columns, DateOrder};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Columns")]
pub struct ColumnArgs {
    /// The column that holds the text; give it twice to join two [default: state]
    #[arg(long, value_name = "NAME")]
    text_column: Vec<String>,
    /// The column that holds the right answer [default: label]
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// The column that identifies the person or case [default: subject]
    #[arg(long, value_name = "NAME")]
    subject_column: Option<String>,
    /// The column that says when the text was written [default: date]
    #[arg(long, value_name = "NAME")]
    date_column: Option<String>,
    /// The column of the ids that the host sent as `ref` [default: ref]
    #[arg(long, value_name = "NAME")]
    ref_column: Option<String>,
    /// Read the file as if it lacked this column; may be repeated
    #[arg(long, value_name = "NAME")]
    ignore_column: Vec<String>,
    /// How to read a date such as 01/02/2024
    #[arg(long, value_name = "ORDER")]
    date_order: Option<Order>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    /// The day comes first
    Dmy,
    /// The month comes first
    Mdy,
}

impl ColumnArgs {
    pub fn columns(&self) -> Columns {
        Columns {
            text: self.text_column.clone(),
            label: self.label_column.clone(),
            subject: self.subject_column.clone(),
            date: self.date_column.clone(),
            reference: self.ref_column.clone(),
            ignored: self.ignore_column.clone(),
            date_order: self.date_order.map(|order| match order {
                Order::Dmy => DateOrder::Dmy,
                Order::Mdy => DateOrder::Mdy,
            }),
        }
    }
}
